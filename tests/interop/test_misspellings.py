"""Misspells each name in each example job and its site.yml. None may give another model.

A name that stands after the same word in an earlier example is skipped, unless MUSTER_ALL_NAMES is set.
"""

import os
import random
import re

import pytest
from examples import EXAMPLES, Example

NAME = re.compile(r"(?<![\w.])[A-Za-z][\w./*-]*(?::[a-z]+)?")
# These mean nothing to Muster, so it cannot tell that they are wrong.
EXCEPTIONS = {
    "name": "a job's own name, which is free",
    "args": "the script's to check",
}
tried = set()


def misspelt(word, chance):
    """Drops, doubles or swaps a letter."""
    while True:
        at = chance.choice([at for at, letter in enumerate(word) if letter.isalpha()])
        wrong = chance.choice(
            [
                word[:at] + word[at + 1 :],
                word[: at + 1] + word[at:],
                word[:at] + word[at : at + 2][::-1] + word[at + 2 :],
            ]
        )
        if wrong != word and NAME.fullmatch(wrong):
            return wrong


def model_in(folder):
    return b"".join(file.read_bytes() for file in folder.glob("model.*"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_misspelt_name_fails_before_round_1_and_is_named_or_makes_no_difference(
    muster, example_sources, tmp_path, name
):
    example, out = Example(muster, name, example_sources, tmp_path), tmp_path / "out"
    flags = ["--set", "server.controllers.0.max_failed_rounds=1"]
    ran, _ = example.simulate(out, *flags)
    assert ran.returncode == 0, ran.stderr
    right, faults = model_in(out), []
    for file in [example.job / "job.yml", *([example.sites / "site-1/site.yml"] if example.dataset else [])]:
        text, before = file.read_text(), ""
        for found in NAME.finditer(text):
            word, after, before = found[0], before, found[0]
            if after in EXCEPTIONS or ((file.name, after, word) in tried and "MUSTER_ALL_NAMES" not in os.environ):
                continue
            tried.add((file.name, after, word))
            wrong = misspelt(word, random.Random(f"{name} {found.start()}"))
            file.write_text(text[: found.start()] + wrong + text[found.end() :])
            ran, summary = example.simulate(out, *([] if word in flags[1] else flags))
            line = text.count("\n", 0, found.start()) + 1
            places = [
                wrong,
                f'"{word}"',
                f"{file.name}:{line}:",
                *(["site-1"] if file.name == "site.yml" or "label" in ran.stderr else []),
            ]
            named = summary.get("rounds", 0) == 0 and any(place in ran.stderr for place in places)
            if not (named if ran.returncode != 0 else model_in(out) == right):
                faults.append(f"{file.name}:{line}: {wrong} for {word}: {ran.stderr[-300:]}")
        file.write_text(text)
    assert faults == []
