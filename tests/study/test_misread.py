"""Ordinary files that release 1 misread or refused. tests/interop/test_ordinary_files.py has images and TorchScript."""

import gzip
import re
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from study import boosting_job
from tables import classifier_job, patients, write_csv

SCORED = {"rounds": 10, "evaluate": {"test": {}}}
ROWS = pd.DataFrame(patients(60))


def model_of(steward, entry, job=None):
    steward.sites({"site": {"label": "sick", **entry}})
    ended = steward.bench.simulate(job or classifier_job())
    assert ended.state == "completed", ended.reason
    return (ended.folder / "model.safetensors").read_bytes()


@pytest.fixture
def clean(steward, tmp_path):
    ROWS.to_csv(tmp_path / "clean.csv", index=False)
    return model_of(steward, {"format": "csv", "train": tmp_path / "clean.csv"})


def peak_mb(program, *arguments):
    """The most memory that the command, or any child of it, has held."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, program, *arguments]).split()[-1]) / 1024


def test_an_absent_libsvm_entry_is_zero_for_a_network(steward, tmp_path):
    x = np.random.default_rng(0).integers(0, 2, (200, 2))
    (tmp_path / "t").write_text("".join(f"{a} " + "1:1 " * a + "2:1" * b + "\n" for a, b in x))
    steward.sites({"site": {"format": "libsvm", "train": tmp_path / "t", "test": tmp_path / "t"}})
    ended = steward.bench.simulate(classifier_job(SCORED, data={"classes": [0, 1], "columns": ["#1", "#2"]}))
    assert ended.summary["metrics"]["test"]["accuracy"] == 1
    assert [int(row["class"]) for row in steward.bench.predict(ended.folder, tmp_path / "t")] == list(x[:, 0])


@pytest.mark.parametrize("name", [None, "row"])
def test_pandas_index_is_no_input(steward, tmp_path, name):
    noise = pd.DataFrame({"x": np.random.default_rng(0).normal(size=40), "label": [0] * 20 + [1] * 20})
    noise.rename_axis(name).sample(frac=1, random_state=0).to_parquet(tmp_path / "t.parquet")
    steward.sites({"site": {"format": "parquet", "train": tmp_path / "t.parquet"}})
    ended = steward.bench.simulate({**boosting_job(objective="binary:logistic"), "data": {}})
    assert '"feature_names":["x"]' in (ended.folder / "model.json").read_text().replace(" ", "").replace("\n", "")


def test_a_point_that_may_mark_thousands_is_not_taken_for_decimals(steward, tmp_path):
    (tmp_path / "t.csv").write_text("a;b;c;sick\n150.000;1;0,5;no\n90.500;0;1,5;yes\n")
    entry = {"format": "csv", "label": "sick", "train": tmp_path / "t.csv"}
    assert 'set thousands: "."' in steward.fault(entry, classifier_job())
    assert list(steward.table({**entry, "thousands": "."}).a) == [150_000, 90_500]


def test_a_mark_of_missing_cells_can_be_one_columns_own(steward, tmp_path):
    write_csv(tmp_path / "t.csv", chol=[0, 200], vessels=[0, 1])
    entry = {"format": "csv", "train": tmp_path / "t.csv"}
    assert list(steward.table({**entry, "columns": {"chol": {"na": ["0"]}, "vessels": None}}).count()) == [1, 2]
    assert "every 0 of every column" in steward.check({**entry, "na": ["0"]})["sources"][0]["notes"][-1]


def test_quotes_that_are_letters_or_follow_a_space_change_no_row(steward, tmp_path, clean):
    notes = ['"big', "x", '7"', *["y"] * 57]
    lines = [f"{a}\t{note}\t{b}\t{sick}\n" for (a, b, sick), note in zip(ROWS.values, notes, strict=True)]
    (tmp_path / "t.tsv").write_text("a\tnote\tb\tsick\n" + "".join(lines))
    assert model_of(steward, {"format": "csv", "train": tmp_path / "t.tsv"}) == clean
    (tmp_path / "t.csv").write_text('a, b, "sick"\n' + "".join(f'{a}, {b}, "{sick}"\n' for a, b, sick in ROWS.values))
    assert model_of(steward, {"format": "csv", "train": tmp_path / "t.csv"}) == clean


def test_an_id_in_two_splits_fails_the_dataset(steward, bench):
    site = bench.site(
        "site",
        {"id": "mrn"},
        train={"mrn": range(700, 760), **patients(60)},
        test={"mrn": ["0759", *range(9)], **patients(10)},
    )
    ended = bench.simulate(classifier_job(SCORED))
    assert ended.state == "failed" and "an id is in both of the splits" in ended.reason and "759" not in ended.reason
    message = steward.fault({"format": "csv", "id": "mrn", "train": site / "train.csv", "test": site / "test.csv"})
    assert "test.csv:2" in message and "train.csv:61" in message


@pytest.mark.parametrize("sites", [2, 4])
def test_a_column_that_is_empty_or_in_another_unit_is_said_in_the_result(bench, sites):
    for number in range(sites):
        rows = patients(60, number)
        rows["a"] = (200 + 45 * rows["a"]) / (38.67 if number == 0 else 1)
        bench.site(f"site-{number}", train={**rows, "b": [""] * 60} if number == 1 else rows)
    unit, empty = bench.simulate(classifier_job()).warnings
    assert 'the column "a" has values at site-0 that are far' in unit and "site-1, where it is empty" in empty
    bench.site("site-0", {"label": "a"}, train=patients(60))
    for number in range(1, sites):
        bench.site(f"site-{number}", {"label": "a"}, train={**patients(60), "b": [""] * 60})
    assert "the column b is empty at site-1" in " ".join(bench.simulate(boosting_job(["b"])).warnings)


def test_sites_whose_patients_merely_differ_get_no_warning(bench):
    for number, (mean, deviation) in enumerate([(45, 9), (60, 8), (55, 15)]):
        rows = patients(60, number)
        bench.site(f"site-{number}", train={**rows, "a": mean + deviation * rows["a"]})
    assert bench.simulate(classifier_job()).warnings == []


def saved(rows=ROWS, **options):
    return rows.to_csv(index=False, **options)


@pytest.mark.parametrize(
    ("name", "contents", "key", "options"),
    [
        (
            "t.csv",
            saved(ROWS.assign(ward="Zürich")).encode("cp1252"),
            "t.csv:2: .*encoding: windows-1252",
            {"encoding": "windows-1252"},
        ),
        ("t.txt", saved(sep="\t").encode("utf-16"), "encoding: utf-16", {"encoding": "utf-16"}),
        (
            "t.csv",
            saved(header=False).encode(),
            "header: false",
            {"header": False, "columns": {"a": "#0", "b": "#1", "sick": "#2"}},
        ),
        ("t.csv", saved(ROWS.assign(sick=ROWS.sick.str.title())).encode(), None, {}),
        ("t.csv", saved(ROWS.assign(**{"Patient Id": range(60)})).encode(), None, {"id": "patient_id"}),
        ("t.csv", b"sep=;\r\n" + saved(sep=";", decimal=",").encode(), None, {"decimal": ","}),
        ("t.csv.gz", gzip.compress(saved().encode()), None, {}),
    ],
    ids=["windows", "unicode", "headless", "case", "heading", "sep", "gzip"],
)
def test_a_file_as_people_save_it_gives_the_clean_model(steward, tmp_path, clean, name, contents, key, options):
    (tmp_path / name).write_bytes(contents)
    entry = {"format": "csv", "label": "sick", "train": tmp_path / name}
    assert key is None or re.search(key, steward.fault(entry, classifier_job()))
    assert model_of(steward, {**entry, **options}) == clean


def test_a_workbook_and_answers_for_inputs_give_the_clean_model(steward, tmp_path):
    ROWS.assign(b=(ROWS.b > 0) * 1).to_csv(tmp_path / "t.csv", index=False)
    ROWS.assign(b=np.where(ROWS.b > 0, "Yes", "no")).to_excel(tmp_path / "t.xlsx", index=False, engine="xlsxwriter")
    assert model_of(steward, {"format": "xlsx", "train": tmp_path / "t.xlsx"}) == model_of(
        steward, {"format": "csv", "train": tmp_path / "t.csv"}
    )


def test_a_gzipped_file_that_is_cut_short_is_refused(steward, tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(saved().encode())[:-20])
    assert "cut short" in steward.fault({"format": "csv", "train": tmp_path / "t.gz"})


def test_a_folder_of_parquet_parts_is_one_table(steward, tmp_path, clean):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/_SUCCESS").touch()
    for part in range(12):
        ROWS[5 * part : 5 * part + 5].iloc[:, :: -1 if part % 2 else 1].to_parquet(
            tmp_path / f"parts/part-{part}.parquet"
        )
    assert model_of(steward, {"format": "parquet", "train": tmp_path / "parts"}) == clean
    for sick, rows in ROWS.groupby("sick"):
        (tmp_path / f"by/sick={sick}").mkdir(parents=True)
        rows[["a", "b"]].to_parquet(tmp_path / f"by/sick={sick}/0.parquet")
    assert steward.table({"format": "parquet", "train": tmp_path / "by"}).equals(
        ROWS.sort_values("sick", kind="stable", ignore_index=True)
    )


def test_parquets_float32_categories_and_uuids_read_as_they_print(steward, tmp_path):
    ids = [uuid.UUID(int=number * 7**40 % 2**128) for number in range(60)]
    columns = {**ROWS, "b": np.float32([0.1, 0.7] * 30), "id": pa.array([one.bytes for one in ids], pa.uuid())}
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    steward.sites({"site": {"format": "parquet", "label": "sick", "id": "id", "train": tmp_path / "t.parquet"}})
    job = classifier_job(model={"type": "torch.mlp", "layers": [3, 2]})
    job["data"]["categorical"] = {"b": [0.1, 0.7]}
    ended = steward.bench.simulate(job)
    assert ended.state == "completed", ended.reason
    assert [row["id"] for row in steward.bench.predict(ended.folder, tmp_path / "t.parquet", "--id", "id")] == list(
        map(str, ids)
    )


def memory_for(program, steward, entry, columns):
    """What a job takes to read the dataset, and to train on one batch of it."""
    steward.sites({"site": entry})
    job = classifier_job(
        {"rounds": 1},
        {"steps": 1},
        data={"classes": [0, 1], "columns": columns},
        model={"type": "torch.mlp", "layers": [len(columns), 2]},
    )
    out = steward.folder / f"result-{entry['train'].name}"
    return peak_mb(
        program,
        "simulate",
        steward.bench.job_folder(job),
        "--sites",
        steward.bench.sites,
        "--workers",
        "1",
        "--out",
        out,
    )


def test_an_unused_parquet_column_takes_no_memory(program, steward, tmp_path):
    table = pa.table({"a": np.arange(2000) / 7, "label": np.arange(2000) % 2})
    parquet.write_table(table, tmp_path / "small")
    parquet.write_table(
        table.append_column("report", pa.array([f"{n:100000}" for n in range(2000)])), tmp_path / "large"
    )
    small, large = (
        memory_for(program, steward, {"format": "parquet", "train": tmp_path / name}, ["a"])
        for name in ["small", "large"]
    )
    assert large - small < 50


def test_a_table_takes_at_most_12_bytes_a_cell(program, steward, tmp_path):
    columns = list("abcdefghi")
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 9)).round(6), columns=columns).assign(
        label=[0, 1] * 500
    )
    for name, repeats in [("small", 100), ("large", 1100)]:
        (tmp_path / name).write_text(saved(rows[:0]) + saved(rows, header=False) * repeats)
    small, large = (
        memory_for(program, steward, {"format": "csv", "train": tmp_path / name}, columns)
        for name in ["small", "large"]
    )
    assert (large - small) * 2**20 / 10**7 <= 12


def test_arrays_in_fortran_order_or_in_an_archive_are_read(steward, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(30, 2, 3)), np.arange(30) % 2
    job = classifier_job(data={}, model={"type": "torch.mlp", "layers": [6, 2]})

    def model(train):
        steward.sites({"site": {"format": "npy", "train": train}})
        ended = steward.bench.simulate(job)
        assert ended.state == "completed", ended.reason
        return (ended.folder / "model.safetensors").read_bytes()

    for name, array in {"x": x, "f": np.asfortranarray(x), "y": y}.items():
        np.save(tmp_path / name, array)
    np.savez(tmp_path / "keras", x_train=x, y_train=y, x_test=x[:3], y_test=y[:3])
    np.savez_compressed(tmp_path / "own", scans=np.asfortranarray(x), outcome=y)
    expected, own = model({"x": tmp_path / "x.npy", "y": tmp_path / "y.npy"}), tmp_path / "own.npz"
    assert model({"x": tmp_path / "f.npy", "y": tmp_path / "y.npy"}) == expected
    assert model(tmp_path / "keras.npz") == expected
    assert 'name one of scans, outcome with "x_name"' in steward.fault({"format": "npy", "train": own})
    assert model({"x": own, "y": own, "x_name": "scans", "y_name": "outcome"}) == expected


def test_a_first_layer_that_does_not_fit_the_columns_fails_the_check(muster, bench):
    data = {"classes": ["no", "yes"], "columns": ["a", "b", "cp"], "categorical": {"cp": list("wxyz")}}
    checks = {
        first: muster(
            "job",
            "check",
            bench.job_folder(classifier_job(data=data, model={"type": "torch.mlp", "layers": [first, 2]})),
            check=False,
        )
        for first in [3, 6, "auto"]
    }
    assert "the model takes 3 inputs, but data.columns gives 6" in checks[3].stderr
    assert checks[6].returncode == checks["auto"].returncode == 0
