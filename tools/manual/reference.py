"""Writes the reference of commands, settings files and components' options, from what the program itself declares.

reference.py MUSTER FOLDER
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

NOTICE = "<!-- `./dev docs` writes this page from the program's own declarations. Change those, and not the page. -->"
KINDS = {
    "controller": "Controllers",
    "aggregator": "Aggregators",
    "executor": "Executors",
    "filter": "Filters",
    "model": "Models",
    "dataset format": "Formats of datasets",
}
# For each page: its title, its opening, and the settings files whose keys it lists.
FILES = {
    "job.md": ("Keys of job.yml", "[Jobs](../jobs.md) explains the file, with an example.", ["job"]),
    "site.md": ("Keys of site.yml", "[Deployment](../deployment.md) explains a site's settings.", ["site"]),
    "server.md": (
        "Keys of server.yml and edge.yml",
        "[Deployment](../deployment.md) explains a server's settings, and [Edges](../edges.md) those of an edge.",
        ["server", "edge"],
    ),
    "project.md": ("Keys of project.yml", "[Deployment](../deployment.md) explains how kits are made.", ["project"]),
}
NOTATION = (
    "A dot stands for nesting, so `a.b` is `a: {b: ...}`. `N` stands for any place in a list, and `NAME` for a name "
    "of your choice."
)


def printed_by(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def as_text(text: str) -> str:
    """Keeps Markdown from reading anything but code spans into it."""
    parts = re.split(r"(`[^`]*`)", text)
    plain = (
        part if part.startswith("`") else re.sub(r"([*\[\]])", r"\\\1", part).replace("<", "&lt;") for part in parts
    )
    return "".join(plain).replace("|", r"\|")


def commands_below(program: str, words: list[str]) -> Iterator[str]:
    below = printed_by(program, "complete-word", "--", *words, "").split()
    if words:
        yield f"{'#' * (len(words) + 1)} muster {' '.join(words)}"
        summary, _, usage = printed_by(program, *words, "--help").partition("\n\n")
        yield as_text(" ".join(summary.split())) + "."
        if not below:
            lines = (line.rstrip() for line in usage.replace(program, "muster").splitlines())
            yield "```text\n" + "\n".join(line for line in lines if line and "--help" not in line) + "\n```"
    for word in below:
        yield from commands_below(program, [*words, word])


def table_of(heading: str, keys: list[dict[str, str]]) -> str:
    rows = [
        f"| `{key['name']}` | " + " | ".join(as_text(key[cell]) for cell in ("type", "default", "help")) + " |"
        for key in keys
    ]
    return "\n".join([f"| {heading} | Takes | Default | Meaning |", "|---|---|---|---|", *rows])


def keys_of_files(program: str, title: str, opening: str, files: list[str]) -> Iterator[str]:
    yield from [f"# {title}", NOTICE]
    yield (
        f"{opening} `muster schema {files[0]} --list` prints the same keys, and an "
        "[editor can complete them](../jobs.md#completion-in-an-editor)."
    )
    yield NOTATION + " An entry with a `type` or a `format` also takes [that component's options](options.md)."
    for file in files:
        if len(files) > 1:
            yield f"## {file}.yml"
        yield table_of("Key", json.loads(printed_by(program, "schema", file, "--list", "--json")))


def options_of_components(program: str) -> Iterator[str]:
    types = json.loads(printed_by(program, "components", "--json"))
    for kind in dict.fromkeys([*KINDS, *(one["kind"] for one in types)]):
        yield f"## {KINDS[kind]}"
        for one in (one for one in types if one["kind"] == kind):
            yield from [f"### `{one['type']}`", as_text(one["summary"])]
            if one["options"]:
                yield table_of("Option", one["options"])


def pages(program: str) -> dict[str, str]:
    commands = ["# Commands", NOTICE, "Each command prints the same with `--help`.", *commands_below(program, [])]
    options = [
        "# Options of components",
        NOTICE,
        "`muster components TYPE` prints the same, also for a plugin's types. Where an entry stands in a job is in "
        "[Jobs](../jobs.md).",
        NOTATION,
        *options_of_components(program),
    ]
    files = {page: list(keys_of_files(program, *about)) for page, about in FILES.items()}
    paragraphs = {"commands.md": commands, "options.md": options, **files}
    return {page: "\n\n".join(own) + "\n" for page, own in paragraphs.items()}


if __name__ == "__main__":
    for name, text in pages(sys.argv[1]).items():
        Path(sys.argv[2], name).write_text(text)
