# `./dev docs` builds the manual as a site. Its menu comes from docs/index.md, by tools/manual/hooks.py.
site_name: Muster
site_dir: build/manual
use_directory_urls: false
strict: true
hooks: [tools/manual/hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /repository/
theme:
  name: material
  font: false # so that a page loads nothing from elsewhere
  features: [navigation.sections, navigation.footer, content.code.copy]
plugins: [search]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
