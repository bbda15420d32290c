"""Writes the reference of commands and of components' options, from what the program itself declares.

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


def options_of_components(program: str) -> Iterator[str]:
    types = json.loads(printed_by(program, "components", "--json"))
    for kind in dict.fromkeys([*KINDS, *(one["kind"] for one in types)]):
        yield f"## {KINDS[kind]}"
        for one in (one for one in types if one["kind"] == kind):
            yield from [f"### `{one['type']}`", as_text(one["summary"])]
            options = {option["name"]: option for option in one["options"]}.values()
            rows = [
                f"| `{row['name']}` | " + " | ".join(as_text(row[key]) for key in ("type", "default", "help")) + " |"
                for row in options
            ]
            if rows:
                yield "\n".join(["| Option | Takes | Default | Meaning |", "|---|---|---|---|", *rows])


def pages(program: str) -> dict[str, str]:
    commands = ["# Commands", NOTICE, "Each command prints the same with `--help`.", *commands_below(program, [])]
    options = [
        "# Options of components",
        NOTICE,
        "`muster components TYPE` prints the same, also for a plugin's types. A dot stands for nesting, so "
        "`optimizer.lr` is `optimizer: {lr: ...}`. Where an entry stands in a job is in [Jobs](../jobs.md).",
        *options_of_components(program),
    ]
    return {"commands.md": "\n\n".join(commands) + "\n", "options.md": "\n\n".join(options) + "\n"}


if __name__ == "__main__":
    for name, text in pages(sys.argv[1]).items():
        Path(sys.argv[2], name).write_text(text)
