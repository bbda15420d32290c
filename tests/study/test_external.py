"""Sites that only score, and each site's own model beside the federated one."""

import json
import shutil

import pandas as pd
import pytest
from analyses import study_job
from exports import CATEGORIES, HOSPITALS, export_sites
from federation import wait_until
from scoring import about, boosting_job, figures, scored_rows, simulate
from study import Study, linear_job
from tables import classifier_job

TEST = {"evaluate": {"test": {}}}
LOCAL = {"baselines": ["local"]}
MASKS = {"secure_aggregation": {"threshold": 2}}
THREE = {"sites": {"min": 3}}


def add_site(bench, name, seed, splits=("train", "test"), policy=None):
    rows = {split: scored_rows(120, (seed, split == "test")).to_dict("list") for split in splits}
    bench.site(name, policy=policy, **rows)


def model_of(ended):
    assert ended.state == "completed", ended.reason
    return next(file for file in sorted(ended.folder.glob("model.*"))).read_bytes()


@pytest.mark.parametrize(
    "job, flags",
    [
        (classifier_job(TEST), []),
        (classifier_job({**TEST, "cohort": 2, "scaffold": True}), []),
        (classifier_job({**TEST, "rounds": 20, "early_stopping": {"split": "test", "patience": 1}}), []),
        (classifier_job({**TEST, **MASKS}, **THREE), []),
        (classifier_job({**TEST, "type": "cyclic"}), []),
        (classifier_job(TEST), ["--edges", 1]),
        (boosting_job(), []),
        (boosting_job(**MASKS) | THREE, []),
    ],
)
def test_a_site_with_only_test_rows_leaves_the_model_as_it_is(bench, job, flags):
    for seed, name in enumerate("bcd"):
        add_site(bench, name, seed)
    without = simulate(bench, job, *flags)
    add_site(bench, "a", 9, ["test"])
    beside = simulate(bench, job, *flags)
    assert model_of(beside) == model_of(without)
    assert (beside.folder / "inference.json").read_text() == (without.folder / "inference.json").read_text()
    assert (
        beside.summary["metrics"]["test"] == without.summary["metrics"]["test"] and beside.warnings == without.warnings
    )
    assert beside.summary["sites"]["a"]["external"] and about(beside, "external")["sites"] == {
        "a": {"rows": 120, "external": True}
    }
    assert 0.6 < figures(beside, "external").value["auc"] < 1

    # A site that has rows to train on is left out in the same way.
    add_site(bench, "a", 9)
    named = simulate(bench, job | {"sites": {"min": 4, "external": ["a"]}}, *flags)
    assert model_of(named) == model_of(without) and figures(named, "external").equals(figures(beside, "external"))


@pytest.mark.parametrize("make", [classifier_job, lambda options: boosting_job(**options)])
def test_a_splits_sites_may_be_named(bench, make):
    add_site(bench, "inner", 0, ["train"])
    add_site(bench, "outer", 1, ["test"])
    ended = simulate(bench, make({"evaluate": {"test": {"sites": ["outer"]}}}))
    assert list(about(ended, "test")["sites"]) == ["outer"] and "external" not in ended.summary["metrics"]
    assert ended.summary["metrics"]["test"]["auc"] == pytest.approx(figures(ended, "test").value["auc"])
    assert 'did you mean "outer"' in simulate(bench, make({"evaluate": {"test": {"sites": ["outr"]}}})).reason
    shutil.rmtree(bench.sites / "inner")
    assert "has no train split" in simulate(bench, make(TEST)).reason


@pytest.mark.parametrize("splits", [["test"], ["train", "test"]])
def test_an_external_site_need_allow_only_evaluations_and_is_told_so(bench, muster, lone_kit, splits):
    add_site(bench, "inner", 0, ["train", "val", "test"])
    add_site(bench, "site", 1, splits, {"tasks": ["evaluate"], "dataset_rules": {"d": {"releases": ["evaluation"]}}})
    job = classifier_job(
        {"evaluate": {"val": {}, "test": {}}}, sites={"external": ["site"] if "train" in splits else []}
    )
    assert figures(simulate(bench, job), "external").value["rows"] == 120
    flags = ["--kit", lone_kit, "--config", bench.sites / "site/site.yml", "--job", bench.job_folder(job)]
    told = muster("site", "check", *flags, check=False).stdout
    assert "The site is external" in told and "update" not in told and told.count("FAILED") == 1  # it has no server


def test_an_analysis_says_that_it_is_without_an_external_site(bench):
    add_site(bench, "inner", 0)
    add_site(bench, "outer", 1, ["test"])
    fit = {"type": "glm", "formula": "a ~ b"}
    ended = simulate(bench, study_job([fit, {**fit, "name": "other", "split": "test"}]))
    on_train, on_test = (
        json.loads((ended.folder / f"analyses/{name}/fit.json").read_text()) for name in ["glm", "other"]
    )
    assert (
        on_train["rows"] == 120 and "outer are not in this analysis" in on_train["notes"][0] and on_test["rows"] == 240
    )


def test_an_external_site_stays_one_when_the_server_restarts_without_it(program, tmp_path):
    with Study(program, tmp_path, sites=2) as study:
        study.configure("site-2", {"datasets": {"d": {"format": "csv", "label": "y", "test": "test.csv"}}})
        job = study.submit(linear_job({"rounds": 300, "evaluate": {"test": {"every": 1000}}}, sites=2))
        wait_until(lambda: study.status(job)["round"] >= 1)
        study.processes["site-2"].kill()
        study.restart("server")
        wait_until(lambda: study.status(job)["round"] == 299)
        study.restart("site-2")
        ended = study.finish(job)
        assert ended.state == "completed" and ended.summary["metrics"]["external"]["mse"] < 0.01


def baselines(ended, metric="auc"):
    assert ended.state == "completed", ended.reason
    rows = pd.read_csv(ended.folder / "baselines.csv", float_precision="round_trip")
    return rows[rows.metric == metric].set_index(["model", "site"]).value


UNSCALED = {"data": {"classes": ["no", "yes"], "columns": ["a", "b"], "statistics": {"a": [0, 1], "b": [0, 1]}}}
MAKERS = {
    "network": lambda options: classifier_job(TEST | options, {"shuffle": False, "batch_size": 16}) | UNSCALED,
    "trees": lambda options: boosting_job(params={"objective": "binary:logistic", "max_depth": 3}, **options),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_local_model_is_the_one_that_the_site_would_train_alone(bench, kind):
    add_site(bench, "a", 1)
    alone = figures(simulate(bench, MAKERS[kind]({})), "test").value
    add_site(bench, "b", 2, policy={"share_local_models": True})
    add_site(bench, "c", 3)
    add_site(bench, "outer", 4, ["test"])
    ended = simulate(bench, MAKERS[kind](LOCAL))
    assert model_of(ended) == model_of(simulate(bench, MAKERS[kind]({})))
    assert baselines(ended, "brier")["a", "a"] == pytest.approx(alone["brier"], abs=1e-7)
    found = baselines(ended)
    assert ended.warnings == []
    assert found["federated", "a"] == figures(ended, "test", "a").value["auc"] != found["a", "a"]
    everywhere = ["(pooled)", "a", "b", "c", "outer"]
    scored_at = {model: list(own.index.get_level_values("site")) for model, own in found.groupby("model")}
    assert scored_at == {"federated": everywhere, "a": ["a"], "b": everywhere, "c": ["c"]}
    add_site(bench, "b", 2)
    assert baselines(simulate(bench, MAKERS[kind](LOCAL)))["b", "b"] == found["b", "b"]

    # Under masks no site's model leaves it, whatever its policy.
    add_site(bench, "b", 2, policy={"share_local_models": True})
    assert list(baselines(simulate(bench, MAKERS[kind](LOCAL | MASKS) | THREE))["b"].index) == ["b"]


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("rows", [1, 4, 5])
def test_neither_a_baseline_nor_its_score_leaves_if_it_was_trained_on_fewer_rows_than_the_floor(bench, rows, shares):
    add_site(bench, "a", 1)
    add_site(bench, "b", 2, policy={"share_local_models": shares})
    job = MAKERS["network"](LOCAL)
    executors = job["site"]["executors"]
    executors.insert(0, executors[0] | {"sites": ["b"], "steps": 1, "batch_size": rows})
    models = set(baselines(simulate(bench, job)).index.get_level_values("model"))
    assert models == ({"federated", "a", "b"} if rows == 5 else {"federated", "a"})


def test_a_script_trains_its_baseline_with_state_of_its_own(bench):
    text = b"""
import muster.client as flare
flare.init()
step = {"a": 1, "b": 3}[flare.get_site_name()]
while task := flare.receive():
    rounds = flare.load_state() or 0
    if flare.is_train():
        flare.save_state(rounds + 1)
        flare.log("point", 1)
        flare.send(flare.FLModel(params={"t0": task.params["t0"] + step}))
    else:
        flare.send(flare.FLModel(metrics={"loss": float(task.params["t0"][0]), "rounds": rounds}))
"""
    add_site(bench, "a", 1)
    add_site(bench, "b", 2)
    job = classifier_job(TEST | LOCAL) | {"model": {"type": "zeros", "values": 1}, "data": {}}
    job["site"] = {"executors": [{"tasks": "*", "type": "python", "script": "scripts/s.py"}]}
    ended = simulate(bench, job, files={"scripts/s.py": text})
    assert baselines(ended, "loss").drop(("federated", "(pooled)")).to_dict() == {
        ("federated", "a"): 6,
        ("federated", "b"): 6,
        ("a", "a"): 3,
        ("b", "b"): 9,
    }
    assert set(baselines(ended, "rounds")) == {3}
    assert (ended.folder / "logs/sites/a.log").read_text().count("point") == 3


def test_the_heart_study_has_each_hospitals_own_model_and_leaves_each_out(heart, steward, muster, tmp_path):
    holdout = "    holdout: {test: 0.34}\n    columns:"
    steward.sites({name: text.replace("    columns:", holdout) for name, text in export_sites(heart).items()})
    columns = ["age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak"]
    job = classifier_job(
        {"rounds": 30, "evaluate": {"test": {"every": 30}, "subgroups": ["sex"]}, **LOCAL},
        {"optimizer": {"type": "sgd", "lr": 0.05}, "batch_size": 16},
    )
    job |= {"data": {"classes": ["no", "yes"], "columns": columns, "categorical": CATEGORIES}}
    job |= {"model": {"type": "torch.mlp", "layers": ["auto", 2]}}
    found = baselines(simulate(steward.bench, job))
    assert all(0 < found[model, site] < 1 for site in HOSPITALS for model in ["federated", site])
    assert found["federated", "(pooled)"] > 0.8

    del job["server"]["controllers"][0]["baselines"]
    sweep = {"job": steward.bench.job_folder(job), "sites": steward.bench.sites, "metric": "external.auc"}
    (tmp_path / "sweep.yml").write_text(json.dumps(sweep | {"grid": {"sites.external": list(HOSPITALS)}}, default=str))
    muster("sweep", tmp_path / "sweep.yml", "--out", tmp_path / "sweep")
    left_out = pd.read_csv(tmp_path / "sweep/results.csv").set_index("sites.external").auc_mean
    assert list(left_out.index) == list(HOSPITALS) and left_out.between(0, 1).all() and left_out["cleveland"] > 0.75
