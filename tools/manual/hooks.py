"""Lets MkDocs build pages that are written to be read as plain Markdown, in the repository.

Their menu is docs/index.md. They may link to files outside docs/, which the site then gets under repository/.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files
from pymdownx.slugs import slugify

ROOT = Path(__file__).resolve().parents[2]
OUTSIDE = "repository/"
# Code comes first, so that brackets and parentheses in it are not taken for a link.
CODE_OR_LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|(?<=\]\()(?!\w+:)(?P<path>[^)#\s]+)")


def in_site(path: str) -> str:
    """From a path in the repository."""
    return path.removeprefix("docs/") if path.startswith("docs/") else OUTSIDE + path


def in_repository(path: str) -> str:
    return path.removeprefix(OUTSIDE) if path.startswith(OUTSIDE) else "docs/" + path


def target_of(link: str, page: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def on_config(config: Any) -> None:
    # These are the anchors that GitHub gives headings.
    config.mdx_configs["toc"]["slugify"] = slugify(case="lower")
    config.nav = [{"The manual": "index.md"}]
    for section in (ROOT / "docs/index.md").read_text().split("\n## ")[1:]:
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.MULTILINE)
        pages = [{title: in_site(target_of(link, "docs/index.md"))} for title, link in rows]
        config.nav.append({section.partition("\n")[0]: pages})


def on_files(files: Files, config: Any) -> None:
    """Adds the README, so that its links are checked too, and all that any page links to."""
    waiting = ["README.md", *(in_repository(page.src_uri) for page in files.documentation_pages())]
    for path in waiting:
        if not path.startswith("docs/") and (ROOT / path).is_file():
            files.append(File.generated(config, in_site(path), abs_src_path=str(ROOT / path)))
        if path.endswith(".md") and (ROOT / path).is_file():
            links = (found["path"] for found in CODE_OR_LINK.finditer((ROOT / path).read_text()))
            waiting += {target_of(link, path) for link in links if link} - set(waiting)


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    def relink(found: re.Match[str]) -> str:
        if not found["path"]:
            return found[0]
        target = in_site(target_of(found["path"], in_repository(page.file.src_uri)))
        return posixpath.relpath(target, posixpath.dirname(page.file.src_uri) or ".")

    return CODE_OR_LINK.sub(relink, markdown)
