"""Workbooks, databases and the site's check."""

import datetime
import resource
import zipfile

import openpyxl
import pandas as pd
import pytest
from postgres import Postgres
from tables import classifier_job, patients, write_csv


def workbook(file, change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(file)
    return {"format": "xlsx", "train": file}


def with_part(file, name, pieces):
    """Replaces one part of a workbook."""
    with zipfile.ZipFile(file) as old:
        parts = {part: old.read(part) for part in old.namelist() if part != name}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for part, contents in parts.items():
            new.writestr(part, contents)
        with new.open(name, "w", force_zip64=True) as out:
            out.writelines(pieces)


def test_parquets_times_are_local_its_durations_days_and_its_lists_findings(steward, tmp_path):
    times = pd.to_datetime(["2020-01-01 00:30", "2020-07-01 00:00"]).tz_localize("Europe/Berlin")
    rows = pd.DataFrame({"at": times, "stay": pd.to_timedelta([2, 0.5], "D"), "found": [["edema", "nodule"], []]})
    rows.to_parquet(tmp_path / "t.parquet")
    file = steward.given_to_script({"site": {"format": "parquet", "train": tmp_path / "t.parquet", "where": "1"}})[
        "site"
    ][1]
    assert file.read_text() == "at,stay,found\n2020-01-01 00:30:00,2,edema|nodule\n2020-07-01,0.5,\n"


def under_a_cap():
    resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("epoch", [openpyxl.utils.datetime.WINDOWS_EPOCH, openpyxl.utils.datetime.MAC_EPOCH])
def test_a_workbook_gives_the_cells_that_it_shows(steward, tmp_path, epoch):
    rows = [
        ["Ward 7"],
        [],
        ["when", "dose\nin mg", None, "ok", "note"],
        [datetime.date(2020, 2, 29), 0.1, None, True, " a & b "],
        [],
        [datetime.datetime(1985, 10, 11, 6, 30), "#N/A", None, False, "007"],
        [None] * 6 + ["a remark beside the table"],
    ]
    entry = workbook(tmp_path / "t.xlsx", lambda book: setattr(book, "epoch", epoch), Empty=[], Data=rows)
    assert 'set "skip_rows: 2"' in steward.fault({**entry, "label": "ok"})
    file = steward.given_to_script({"site": {**entry, "skip_rows": 2, "where": "1"}})["site"][1]
    assert file.read_text() == "when,dose in mg,ok,note\n2020-02-29,0.1,true,a & b\n1985-10-11 06:30:00,,false,007\n"


def test_what_is_unclear_in_a_workbook_is_refused(steward, tmp_path):
    file, rows = tmp_path / "t.xlsx", [["a", "b"], [1, 2], [3, 4]]
    entry = workbook(file, First=rows, Second=rows[:2])
    assert 'name one with "sheet" for the dataset (it has First, Second)' in steward.fault(entry)
    assert 'did you mean "Second"' in steward.fault({**entry, "sheet": "Secnod"})
    splits = {"train": {"file": file, "sheet": "First"}, "test": {"file": file, "sheet": "Second"}}
    assert [one["rows_read"] for one in steward.check({**entry, **splits})["sources"]] == [2, 1]
    assert "row 2: a workbook has merged cells" in steward.fault(
        workbook(file, lambda book: book["S"].merge_cells("A2:A3"), S=rows)
    )
    assert "row 4: a workbook has a formula with no value" in steward.fault(workbook(file, S=[*rows, [5, "=A4*2"]]))
    pd.DataFrame({"a": ["=1+1"]}).to_excel(file, engine="xlsxwriter")
    assert "row 2: a workbook has a formula with no value" in steward.fault(entry)
    assert 'set "format: xlsx"' in steward.fault({**entry, "format": "csv"})
    file.write_bytes(file.read_bytes()[:-100])
    assert "cannot be read as a workbook" in steward.fault(entry)


@pytest.mark.parametrize(
    ("part", "start", "piece", "count", "why"),
    [
        ("worksheets/sheet1", b"<worksheet>", b" " * 2**20, 1025, "more than the limit of 1024 MiB"),
        ("sharedStrings", b"<sst>", b"<si><t>a</t></si>" * 2**16, 130, "more than the limit of 128 MiB"),
        ("worksheets/sheet1", b"<worksheet a='", b"a" * 2**20, 100, "longer than the limit of 2 MiB"),
        ("worksheets/sheet1", b"", b"<a>" * 2**18, 100, "nests too deeply"),
        ("worksheets/sheet1", b'<!DOCTYPE a [<!ENTITY b "bb">]><a>', b"&b;", 10, "document type"),
    ],
    ids=["sheet", "strings", "attribute", "depth", "entities"],
)
def test_a_workbook_past_a_limit_is_refused_under_a_cap(muster, tmp_path, part, start, piece, count, why):
    pd.DataFrame({"a": [1]}).to_excel(tmp_path / "t.xlsx", engine="xlsxwriter")
    with_part(tmp_path / "t.xlsx", f"xl/{part}.xml", [start, *[piece] * count])
    assert why in muster("data", "columns", tmp_path / "t.xlsx", check=False, preexec_fn=under_a_cap).stderr


def test_an_expression_that_runs_too_long_is_refused_under_a_cap(muster, tmp_path):
    write_csv(tmp_path / "t.csv", a=range(100_000))
    slow = "instr(printf('%.*c', 90000 + a % 2, 'x'), printf('%.*c', 40000, 'x') || 'y')"
    ran = muster("data", "columns", tmp_path / "t.csv", "--set", f'where="{slow}"', check=False, preexec_fn=under_a_cap)
    assert "runs too long; the limit is 1 s" in ran.stderr


def test_a_database_is_only_read_and_its_password_is_kept_out_of_site_yml(steward, tmp_path):
    (tmp_path / "server").mkdir()
    with Postgres(tmp_path / "server") as server:
        url = server.url(server.create_database())
        server.execute(
            url,
            "CREATE TABLE t AS SELECT n, n / 7.0::float8 AS x, date '2020-01-01' + n AS day "
            "FROM generate_series(1, 50000) n",
        )
        (tmp_path / "password").write_text("secret\r\n")
        entry = {
            "format": "postgresql",
            "url": url.replace(":secret", ""),
            "password": {"file": tmp_path / "password"},
            "train": "TABLE t;",
        }
        for query in [
            "WITH gone AS (DELETE FROM t RETURNING n) TABLE gone",
            "COMMIT; DELETE FROM t RETURNING n",
            "SELECT 1 / (40000 - n) FROM t",
        ]:
            assert "the dataset's query has failed" in steward.fault({**entry, "train": query})
        given, file = steward.given_to_script({"site": entry})["site"]
        table = pd.read_csv(file, float_precision="round_trip")
        assert (table.x == table.n / 7).all() and len(table) == 50_000 and table.day[0] == "2020-01-02"
        assert not {"url", "password"} & set(given)
        message = steward.fault({**entry, "url": url})
        assert "holds a password" in message and "secret" not in message
        (tmp_path / "password").write_text("wrong")
        assert "password authentication failed" in steward.fault(entry)


def test_the_check_counts_rows_and_sums_up_each_column(steward, tmp_path):
    (tmp_path / "t.csv").write_text("age,sex,lab,none\n30,F,1,\n30,F,1,\n17,M,2,\n,M,3,\n60,M,?,\n")
    (found,) = steward.check({"format": "csv", "train": tmp_path / "t.csv", "where": "age >= 18"})["sources"]
    assert [found[key] for key in ["rows_read", "left_out", "undecided", "duplicates"]] == [5, 2, 1, 1]
    assert [found["columns"]["age"][key] for key in ["min", "mean", "max"]] == [30, 40, 60]
    assert found["columns"]["sex"]["codes"] == {"F": 2, "M": 1} and found["columns"]["none"]["missing"] == 3
    assert 't.csv:6: the column "lab" has text among its numbers' in found["notes"][0]


def test_the_check_reports_all_problems_at_once(steward, tmp_path):
    (tmp_path / "train.csv").write_text("a,b,sick\nx,1,no\n1,1,maybe\n1,1\n1,y,\n")
    (tmp_path / "test.csv").write_text("a,sick\nz,no\n")
    entry = {"format": "csv", "label": "sick", "train": tmp_path / "train.csv", "test": tmp_path / "test.csv"}
    message = steward.fault(entry, classifier_job())
    for problem in [
        'train.csv:2: the column "a" holds what is not a number',
        "train.csv:3: a label is not among",
        "train.csv:4: a row has 2 cells",
        'train.csv:5: the column "b"',
        'train.csv:5: a row has no value in the column "sick"',
        'test.csv:1: a table has no column "b"',
        'test.csv:2: the column "a"',
    ]:
        assert problem in message


def test_a_dataset_needs_a_label_only_to_predict(steward, tmp_path):
    write_csv(tmp_path / "t.csv", **patients(20))
    entry = {"format": "csv", "train": tmp_path / "t.csv"}
    assert steward.check(entry)["ok"]
    assert 'name it with "label" for the dataset' in steward.fault(entry, classifier_job())


@pytest.mark.parametrize("mapped", [False, True])
def test_data_split_writes_sites_that_can_read_their_shares(muster, steward, tmp_path, mapped):
    rows = pd.DataFrame({"name": [f"Müller {n}" for n in range(60)], **patients(60)})
    rows.to_csv(tmp_path / "t.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    entry = {
        "format": "csv",
        "train": tmp_path / "t.csv",
        "encoding": "cp1252",
        "decimal": ",",
        "label": "sick",
        "id": "name",
    }
    if mapped:
        entry["columns"] = {"name": {"private": True}, "a": "a", "b": "b", "sick": "sick"}
    muster("data", "split", steward.config(entry), "--dataset", "d", "--sites", 2, "--out", steward.bench.sites)
    assert steward.bench.simulate(classifier_job()).state == "completed"
    assert ("Müller".encode("cp1252") in (steward.bench.sites / "site-1/train.csv").read_bytes()) != mapped
