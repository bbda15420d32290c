"""What docs/combinations.md says of each pair of features. A pair is a frozenset of two names in lower case."""

import pathlib
import re

PAGE = pathlib.Path(__file__).parents[2] / "docs/combinations.md"


def table_under(heading):
    """The rows of that section's table, with the header first."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|") and not line.startswith("|---")]
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def plain(cell):
    return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", cell).strip("*").lower()


def read_cells():
    """Returns each filled cell of the matrix as its pair and its word."""
    (_, *columns), *rows = table_under("The matrix")
    return [
        (frozenset({plain(name), plain(column)}), plain(cell))
        for name, *cells in rows
        for column, cell in zip(columns, cells, strict=True)
        if cell
    ]


def read_reasons():
    """Returns the words of `job check` by pair. A row such as "A with B or C" stands for two pairs."""
    reasons = {}
    for pairs, reason, remedy in table_under("What is refused, and what to do")[1:]:
        assert remedy, f"{pairs} has no remedy"
        first, others = plain(pairs).split(" with ")
        for other in re.split(", | or ", others):
            reasons[frozenset({first, other})] = reason.strip("`")
    return reasons


def label(features):
    return "+".join(sorted(features)).replace(" ", "_")


CELLS = dict(read_cells())
REASONS = read_reasons()
