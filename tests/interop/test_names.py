"""A name that fits nothing is an error, and a column of record numbers is no input."""

import json

import numpy as np
import pytest
from study import NOISE, Study, boosting_job, shift_job
from tables import classifier_job, patients


@pytest.fixture
def two_sites(bench):
    for seed, name in enumerate(["site-1", "site-2"]):
        bench.site(name, train=patients(30, seed))
    return bench


def with_server_filter(entry):
    job = shift_job()
    job["server"]["task_result_filters"] = [entry]
    return job


def with_site_filter(entry):
    job = shift_job()
    job["site"]["task_result_filters"] = [entry]
    return job


@pytest.mark.parametrize(
    "job",
    [
        with_site_filter({**NOISE, "sites": ["site-2", "site1"]}),
        with_server_filter({"type": "clip", "norm": 1, "sites": "site1"}),
        shift_job(
            executors=[{"tasks": "train", "type": "shift", "sites": "site1"}, {"tasks": "train", "type": "shift"}]
        ),
        shift_job({"attack": {"type": "attack.ipm", "sites": ["site1"]}}),
        shift_job({"aggregator": {"type": "alpha_fed", "alpha": {"site1": 0.5}}}),
        {**shift_job(), "sites": {"min": 1, "only": ["site1", "site-2"]}},
    ],
)
def test_a_misspelt_site_fails_the_job_before_round_1(two_sites, job):
    ended = two_sites.simulate(job)
    assert (ended.state, ended.summary["rounds"]) == ("failed", 0)
    assert "job.yml:1" in ended.reason and '"site1"' in ended.reason and 'did you mean "site-1"' in ended.reason


def test_a_glob_or_a_site_that_is_left_out_or_switched_off_is_no_misspelling(two_sites, program, tmp_path):
    assert "fitted no site" in two_sites.simulate(with_site_filter({**NOISE, "sites": "clinic-*"})).warnings[0]
    job = {**with_site_filter({**NOISE, "sites": "site-2"}), "sites": {"min": 1, "only": "site-1"}}
    assert two_sites.simulate(job).state == "completed"
    (tmp_path / "real").mkdir()
    with Study(program, tmp_path / "real", sites=2) as study:
        for name in ["site-2", "server"]:
            study.processes[name].terminate()
            study.processes[name].wait()
        study.start("server", "server", "start", "--kit", study.folder / "kits/server")
        study.await_server()
        first = study.complete(with_site_filter({**NOISE, "sites": "site-2"}))
        assert first.state == "completed"
        clone = study.go_on(first.id, {"server.controllers.0.rounds": 2, "site.task_result_filters.0.sites": "site1"})
        assert (clone.state, clone.summary["rounds"]) == ("failed", 1)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (with_site_filter({**NOISE, "tasks": "fit"}), 'nothing hands out the task "fit"; choose from train'),
        (with_site_filter({**NOISE, "tasks": ["train", "boost.*"]}), 'nothing hands out the task "boost.*"'),
        (classifier_job({"evaluate": {"test": {}}}, filters=[{**NOISE, "tasks": "evaluate"}]), "would do nothing"),
    ],
)
def test_a_filter_that_no_task_would_pass_fails_the_check(bench, muster, job, message):
    assert message in muster("job", "check", bench.job_folder(job), check=False).stderr


def test_a_fault_in_a_split_that_is_scored_last_is_found_first(bench):
    bench.site("site-1", {"test": "tset.csv"}, train=patients(30))
    ended = bench.simulate(classifier_job({"rounds": 5, "evaluate": {"test": {"every": 5}}}))
    assert (ended.state, ended.summary["rounds"]) == ("failed", 0)


def trees(**data):
    return {**boosting_job(objective="binary:logistic"), "data": {"classes": ["no", "yes"], **data}}


def test_a_misspelt_categorical_column_is_an_error_also_with_no_list_of_columns(bench):
    bench.site("site-1", train={**patients(30), "ward": np.arange(30) % 3})
    assert 'data.categorical lists "wrad"' in bench.simulate(trees(categorical={"wrad": [0, 1, 2]})).reason
    assert bench.simulate(trees(categorical={"Ward": [0, 1, 2]})).state == "completed"


@pytest.mark.parametrize("first", [5606394, 10**12])
def test_record_numbers_are_an_input_only_if_the_job_names_them(bench, first):
    bench.site("site-1", train={"mrn": first + np.arange(80), **patients(80)})
    refused = bench.simulate(trees())
    assert refused.state == "failed" and all(word in refused.reason for word in ['"mrn"', '"id"', "data.columns"])
    assert "56063" not in refused.text()
    assert bench.simulate(trees(columns=["mrn", "a"])).state == "completed"
    bench.site("site-1", {"id": "mrn"}, train={"mrn": first + np.arange(80), **patients(80)})
    assert bench.simulate(trees()).state == "completed"


@pytest.mark.parametrize(
    ("rows", "different", "refused"), [(49, 49, False), (50, 49, True), (100, 97, False), (100, 98, True)]
)
def test_record_numbers_are_at_least_50_and_98_percent_different(bench, rows, different, refused):
    bench.site("site-1", train={"count": np.arange(rows) % different, **patients(rows)})
    assert (bench.simulate(trees()).state == "failed") == refused


def test_record_numbers_are_found_in_libsvm_too(bench):
    site = bench.site("site-1", train=patients(5))
    (site / "rows").write_text("".join(f"{row % 2} 1:{7000 + row} 2:{row / 7:.2f}\n" for row in range(60)))
    (site / "site.yml").write_text("datasets: {d: {format: libsvm, train: rows}}")
    assert '"#1" looks like record numbers' in bench.simulate(trees(classes=[0, 1])).reason


def test_the_column_of_groups_keeps_its_role_when_a_dataset_is_dealt_out(bench, muster, tmp_path):
    rows = {"patient": 9000 + np.arange(300) // 3, **patients(300)}
    site = bench.site("all", {"holdout": {"val": 0.2, "group": "patient"}}, train=rows)
    bench.sites = tmp_path / "dealt"
    muster("data", "split", site / "site.yml", "--dataset", "d", "--sites", 2, "--out", bench.sites)
    model = json.loads((bench.simulate(trees()).folder / "model.json").read_text())
    assert model["learner"]["feature_names"] == ["a", "b"]


def test_a_sweep_of_a_misspelt_metric_stops_at_its_first_run(two_sites, muster, tmp_path):
    plan = {
        "job": str(two_sites.job_folder(classifier_job())),
        "sites": "sites",
        "metric": "train.los",
        "repetitions": 3,
    }
    (tmp_path / "sweep.yml").write_text(json.dumps(plan))
    assert (
        'did you mean "train.loss"'
        in muster("sweep", tmp_path / "sweep.yml", "--out", tmp_path / "out", check=False).stderr
    )
    assert len(list(tmp_path.glob("out/runs/*/*"))) == 1


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({**NOISE, "sites": ["site1"]}, 'its "sites" does not name site-1'),
        ({"type": "exclude", "tensors": "0.bias", "tasks": ["trian"]}, 'did you mean "train"'),
        ({"type": "exclude", "tensors": "0.bias", "tasks": ["trian*"]}, ""),
        ({"type": "exclude", "tensors": "0.bias", "tasks": ["census"]}, ""),
    ],
)
def test_a_slip_cannot_switch_a_sites_own_filter_off(bench, entry, said):
    bench.site("site-1", policy={"task_result_filters": [entry]}, train=patients(30))
    summary = bench.simulate(classifier_job()).summary
    assert said in summary["reason"] and summary["rounds"] == (0 if said else 3)
