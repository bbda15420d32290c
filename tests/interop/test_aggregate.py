"""The robust rules, against values that were computed in float64 from their definitions."""

import json
import pathlib

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file


def test_muster_aggregate_gives_the_known_cases(muster, tmp_path):
    cases = (pathlib.Path(__file__).parent / "aggregation_cases.jsonl").read_text().splitlines()
    assert len(cases) == 5
    for case in map(json.loads, cases):
        files = [tmp_path / f"{site}.safetensors" for site in range(len(case["updates"]))]
        for file, update in zip(files, case["updates"], strict=True):
            save_file({"a": np.array(update[:2], np.float32), "b": np.array(update[2:], np.float32)}, file)
        for rule, expected in case["expected"].items():
            muster("aggregate", "--rule", rule, "--f", case["f"], "--out", tmp_path / "out", *files)
            got = load_file(tmp_path / "out")
            assert [*got["a"], *got["b"]] == pytest.approx(expected, rel=1e-6, abs=1e-6), rule
