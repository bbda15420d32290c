# What builds the manual as a site.
name: muster-docs
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - mkdocs=1.6.*
  - mkdocs-material=9.*
  - pytest
  - jsonschema=4.*
  - ruamel.yaml # YAML 1.2, as editors read it
