"""Four hospitals' exports of one study, as their systems wrote them."""

import pandas as pd
import pytest
from exports import CATEGORIES, HOSPITALS, NAMES, clean_rows, export_sites
from postgres import Postgres
from tables import classifier_job

DATA = {"classes": ["no", "yes"], "columns": NAMES[:-1], "categorical": CATEGORIES}
NETWORK = classifier_job(
    trainer={"optimizer": {"type": "sgd", "lr": 0.05}}, data=DATA, model={"type": "torch.mlp", "layers": ["auto", 8, 2]}
)
TREES = {
    "name": "trees",
    "data": DATA,
    "server": {"controllers": [{"type": "boosting", "rounds": 3, "params": {"objective": "binary:logistic"}}]},
    "site": {"executors": [{"tasks": "boost.*", "type": "boosting", "dataset": "d"}]},
}


def models(steward, entries):
    steward.sites(entries)
    ended = [steward.bench.simulate(job) for job in (NETWORK, TREES)]
    assert [one.state for one in ended] == ["completed"] * 2, [one.reason for one in ended]
    return (ended[0].folder / "model.safetensors").read_bytes(), (ended[1].folder / "model.json").read_bytes()


@pytest.fixture
def clean_models(heart, steward, tmp_path):
    for name in HOSPITALS:
        clean_rows(heart, name).to_csv(tmp_path / f"{name}.csv", index=False)
    return models(
        steward, {name: {"format": "csv", "label": "disease", "train": tmp_path / f"{name}.csv"} for name in HOSPITALS}
    )


def test_a_script_gets_the_clean_table_and_nothing_private(heart, steward):
    sites = export_sites(heart)
    assert max(len(text.splitlines()) for text in sites.values()) <= 30
    for name, (entry, file) in steward.given_to_script(sites).items():
        pd.testing.assert_frame_equal(pd.read_csv(file), clean_rows(heart, name), check_dtype=False, check_exact=True)
        assert (entry["format"], entry["label"]) == ("csv", "disease")
        assert "exports" not in str(entry) and "mrn" not in str(entry)


def test_the_exports_give_the_models_of_the_clean_files(heart, steward, clean_models):
    assert models(steward, export_sites(heart)) == clean_models


def test_postgresql_gives_them_too(heart, steward, clean_models, tmp_path, monkeypatch):
    (tmp_path / "server").mkdir()
    with Postgres(tmp_path / "server") as server:
        url = server.url(server.create_database())
        for name in HOSPITALS:
            types = ", ".join(f"{column} {'text' if column in CATEGORIES else 'numeric'}" for column in NAMES[:-1])
            server.execute(url, f"CREATE TABLE {name} (n serial, {types}, disease boolean)")
            server.execute(
                url, rf"\copy {name} ({', '.join(NAMES[:-1])}, disease) FROM '{tmp_path}/{name}.csv' CSV HEADER"
            )
        monkeypatch.setenv("REGISTRY_PASSWORD", "secret")
        entry = {
            "format": "postgresql",
            "url": url.replace(":secret", ""),
            "password": {"env": "REGISTRY_PASSWORD"},
            "label": "disease",
        }
        assert (
            models(steward, {name: {**entry, "train": f"SELECT * FROM {name} ORDER BY n"} for name in HOSPITALS})
            == clean_models
        )


def test_predict_reads_an_export_as_its_site_does(heart, steward, tmp_path):
    steward.sites(export_sites(heart))
    result = steward.bench.simulate(NETWORK).folder
    clean_rows(heart, "zurich").to_csv(tmp_path / "clean.csv", index=False)
    expected = steward.bench.predict(result, tmp_path / "clean.csv", "--set", "na=[NA]")
    flags = ["--config", steward.bench.sites / "zurich/site.yml", "--dataset", "d"]
    assert steward.bench.predict(result, heart / "exports/zurich.csv", *flags) == expected
    older = steward.bench.predict(result, heart / "exports/zurich.csv", *flags, "--set", "where=age >= 60")
    assert older == [row for row, age in zip(expected, clean_rows(heart, "zurich").age, strict=True) if age >= 60]


@pytest.mark.parametrize("file", ["cleveland.csv", "budapest.csv", "zurich.csv", "longbeach.xlsx"])
def test_the_draft_of_an_export_is_a_site_yml_that_keeps_ids_and_dates_private(muster, heart, steward, file):
    flags = ["--set", "encoding=windows-1252"] if file == "zurich.csv" else []
    draft = muster("data", "columns", heart / "exports" / file, *flags).stdout
    table = pd.read_csv(steward.given_to_script({"site": draft.replace("  patients:", "  d:")})["site"][1]).rename(
        columns=str.lower
    )
    assert not {"patient_id", "visit_date"} & set(table)
    pd.testing.assert_series_equal(table.oldpeak, clean_rows(heart, file.split(".")[0]).oldpeak)


def test_the_draft_lists_what_a_job_still_lacks(muster, heart, bench):
    job = bench.job_folder({**NETWORK, "data": {**DATA, "columns": ["age", "sex", "cp", "exang", "fbs", "old_pek"]}})
    draft = muster("data", "columns", heart / "exports/budapest.csv", "--job", job).stdout
    assert 'the code "Male" in the column "sex" (F, M): list it under values or na; did you mean "M"?' in draft
    assert 'the column "old_pek": the nearest heading is "OLDPEAK"' in draft
    assert "Atypical" not in draft.split("Still to map")[1] and "      age: AGE" in draft
