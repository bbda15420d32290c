"""A row's split depends on no other row."""

import itertools
import json
import random

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from tables import read_csv, write_csv

SPLITS = ["train", "val", "test"]


@pytest.fixture
def dealt(muster, tmp_path):
    """The folder in which `data split` leaves each split of a dataset."""
    runs = itertools.count()

    def deal(entry):
        entry = {**entry, "holdout": {"val": 0.2, "test": 0.3, **entry.get("holdout", {})}}
        (tmp_path / "site.yml").write_text(json.dumps({"datasets": {"d": entry}}))
        out = tmp_path / f"out-{next(runs)}"
        muster("data", "split", tmp_path / "site.yml", "--dataset", "d", "--sites", 1, "--out", out)
        return out / "site-1"

    return deal


def make_row(number):
    chance = random.Random(number)
    return {
        "mrn": 1000 + number,
        "patient": f"p{number // 3}",
        "tag": number + 0.5,
        "dose": chance.randrange(4),
        "label": chance.randrange(2),
    }


@pytest.mark.parametrize(
    "roles", [{}, {"id": "mrn"}, {"holdout": {"group": "patient"}}, {"id": "mrn", "holdout": {"group": "patient"}}]
)
@pytest.mark.parametrize("seed", range(3))
def test_no_row_changes_its_split_when_others_are_shuffled_added_or_removed(dealt, tmp_path, roles, seed):
    chance, numbers, known = random.Random(seed), list(range(1000 * seed, 1000 * seed + 150)), {}
    for step in range(6):
        rows = [make_row(number) for number in numbers]
        headings = chance.sample(list(rows[0]), len(rows[0]))
        # As pandas and R write a table: with the rows' numbers under no heading, and perhaps 1 as 1.0.
        columns = {"": range(len(rows)), **{key: [row[key] for row in rows] for key in headings}}
        for key in ["mrn", "dose"] if step % 2 else []:
            columns[key] = [float(value) for value in columns[key]]
        write_csv(tmp_path / "rows.csv", **columns)
        folder = dealt({"format": "csv", "train": "rows.csv", **roles})
        now = {row["tag"]: (split, row["patient"]) for split in SPLITS for row in read_csv(folder / f"{split}.csv")}
        assert len(now) == len(rows)
        assert {tag: place for tag, place in now.items() if known.setdefault(tag, place) != place} == {}
        if "holdout" in roles:
            assert len(set(now.values())) == len({patient for _, patient in now.values()})
        numbers = chance.sample(numbers, len(numbers) - chance.randrange(20))
        for new in range(chance.randrange(1, 30)):
            numbers.insert(chance.choice([0, chance.randrange(len(numbers))]), 1000 * seed + 200 + 30 * step + new)
    shares = [np.mean([split == wanted for split, _ in known.values()]) for wanted in SPLITS]
    assert shares == pytest.approx([0.5, 0.2, 0.3], abs=0.17)


def test_a_table_has_the_same_holdout_as_csv_and_as_parquet(dealt, tmp_path):
    rows = [make_row(number) for number in range(100)]
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    write_csv(tmp_path / "rows.csv", **columns)
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "rows.parquet")
    as_text = [float(row["tag"]) for row in read_csv(dealt({"format": "csv", "train": "rows.csv"}) / "val.csv")]
    assert (
        pyarrow.parquet.read_table(dealt({"format": "parquet", "train": "rows.parquet"}) / "val.parquet")[
            "tag"
        ].to_pylist()
        == as_text
    )


def test_arrays_and_libsvm_files_hold_out_by_content_too(dealt, tmp_path):
    def held_out(numbers):
        np.save(tmp_path / "x.npy", np.array([[number, 1] for number in numbers], np.float32))
        np.save(tmp_path / "y.npy", np.array(numbers) % 2)
        (tmp_path / "rows").write_text("".join(f"{number % 2} 1:{number}\n" for number in numbers))
        arrays = np.load(dealt({"format": "npy", "train": {"x": "x.npy", "y": "y.npy"}}) / "test-x.npy")[:, 0]
        lines = (dealt({"format": "libsvm", "train": "rows"}) / "test.libsvm").read_text().splitlines()
        return set(arrays.tolist()) - {100}, {line for line in lines if not line.endswith(":100")}

    before = held_out(range(100))
    assert all(15 < len(part) < 45 for part in before)
    assert held_out(range(100, -1, -1)) == before
