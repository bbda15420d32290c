"""Boosted trees, against stock XGBoost on the pooled rows."""

import csv
import json
import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest
import xgboost
from sklearn import datasets, metrics
from trees import (
    OBJECTIVES,
    TRAIN,
    VAL,
    columns_of,
    history,
    made_up,
    matrix,
    names_of,
    skewed,
    summary,
    write_csv,
)

ROOT = pathlib.Path(__file__).parents[2]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_stock_xgboost_loads_the_model_and_finds_the_reported_metrics(muster, boost, tmp_path, objective):
    x, y, w = made_up(objective)
    params = {"objective": objective, "subsample": 0.8, "colsample_bytree": 0.8, **OBJECTIVES[objective]}
    out = boost(skewed(x, y, TRAIN, VAL, w=w), params, 200, options={"weight": "w"}, early_stopping_rounds=3)
    booster = xgboost.Booster({"eval_metric": params["eval_metric"], "nthread": 1}, model_file=out / "model.json")
    assert booster.feature_names == names_of(x)
    for split, rows in [("train", TRAIN), ("val", VAL)]:
        scores = booster.eval(matrix(x[rows], y[rows], weight=w[rows])).split("\t")[1:]
        found = {name.removeprefix("eval-"): float(value) for name, value in (score.split(":") for score in scores)}
        reported = summary(out)["metrics"][split]
        assert reported.pop("auc", 0) == pytest.approx(found.pop("auc", 0), abs=reported.pop("auc_bound", 0) + 1e-5)
        assert reported == pytest.approx(found, rel=1e-5, abs=1e-5)

    watched = history(out, "val", params["eval_metric"][-1])
    assert booster.best_iteration == np.argmin(watched) == len(watched) - 4 == summary(out)["best"]["val"]["round"] - 1
    new = write_csv(tmp_path / "new.csv", dict(zip(names_of(x), x[VAL].T, strict=True)))
    for flags, end in [(["--last"], 0), ([], booster.best_iteration + 1)]:
        muster("predict", out, "--input", new, "--out", tmp_path / "p.csv", *flags)
        expected = booster.predict(matrix(x[VAL], None), iteration_range=(0, end)).reshape(len(VAL), -1)
        predicted = np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1)[:, -expected.shape[1] :]
        assert predicted == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("objective", "params"),
    [
        *((objective, {}) for objective in OBJECTIVES),
        ("binary:logistic", {"scale_pos_weight": 3, "learning_rate": 0.5, "reg_alpha": 1.5, "reg_lambda": 4}),
        ("binary:logistic", {"max_delta_step": 0.5, "min_child_weight": 10, "base_score": 0.2, "alpha": 1}),
        ("binary:logistic", {"min_split_loss": 3, "max_depth": 0, "tree_method": "hist"}),
    ],
)
def test_with_a_bin_for_each_value_every_round_is_xgboosts(boost, objective, params):
    x, y, w = made_up(objective, levels=20)
    params = {"objective": objective, "max_depth": 3, **OBJECTIVES[objective], **params}
    out = boost(skewed(x, y, TRAIN, VAL, w=w), params, options={"weight": "w"})
    rows, scores = matrix(x[TRAIN], y[TRAIN], weight=w[TRAIN]), {}
    xgboost.train(params | {"nthread": 1}, rows, 10, evals=[(rows, "train")], evals_result=scores, verbose_eval=False)
    metric = params["eval_metric"][-1]
    assert history(out, "train", metric) == pytest.approx(scores["train"][metric], rel=1e-5)


def test_continuous_columns_give_one_model_however_their_rows_are_dealt(boost):
    x, y, _ = made_up("reg:squarederror")
    x[:, 3] = np.round(x[:, 3] * 0.4) * 1e30
    whole = boost([{"train": columns_of(x, y, TRAIN)}], {"max_bin": 16})
    assert (boost(skewed(x, y, TRAIN, VAL), {"max_bin": 16}) / "model.json").read_text() == (
        whole / "model.json"
    ).read_text()
    trees = json.loads((whole / "model.json").read_text())["learner"]["gradient_booster"]["model"]["trees"]
    present = np.sort(x[TRAIN, 0][~np.isnan(x[TRAIN, 0])])
    used = {
        np.float32(value)
        for tree in trees
        for left, column, value in zip(
            tree["left_children"], tree["split_indices"], tree["split_conditions"], strict=True
        )
        if left > 0 and column == 0 and value < 1e38
    }
    assert used == set(present[np.arange(1, 16) * len(present) // 16])


@pytest.mark.parametrize("max_bin", [7, 8, 9])
def test_a_column_gets_a_bin_for_each_value_if_there_is_room_however_close_or_extreme_they_are(boost, max_bin):
    values = np.array([-3e38, -1, -1e-45, 0, 1e-45, 1, np.nextafter(np.float32(1), 2), 3e38], np.float32)
    places = np.repeat(np.arange(8), [5, 5, 5, 5, 5, 5, 5, 45])
    sites = [{"train": {"x": values[own].astype(float), "label": own}} for own in (places[:20], places[20:])]
    out = boost(sites, {"max_bin": max_bin, "eta": 1, "lambda": 0, "max_depth": 0}, 1)
    (tree,) = json.loads((out / "model.json").read_text())["learner"]["gradient_booster"]["model"]["trees"]
    cuts = np.array(tree["split_conditions"], np.float32)[np.array(tree["left_children"]) > 0]
    assert set(cuts) == set(values[1:] if max_bin >= 8 else values[places[np.arange(1, 7) * 80 // 7]])


def test_masks_are_on_by_default_and_change_no_tree(muster, boost, tmp_path):
    x, y, _ = made_up("multi:softprob")
    params = {"objective": "multi:softprob", "num_class": 3}
    masked, plain = (boost(skewed(x, y, TRAIN, VAL), params, 3, **how) for how in ({}, {"secure_aggregation": False}))
    assert (masked / "model.json").read_text() == (plain / "model.json").read_text()
    assert summary(masked)["warnings"] == summary(plain)["warnings"] == []
    for out in (masked, plain):
        muster("report", out, "--out", page := out.with_name("report.html"))
        assert ("in boosting (at least 3 sites)" in page.read_text()) == (out == masked)


def test_a_lone_site_is_unmasked_only_if_the_job_allows_one_site_and_the_status_says_so(boost):
    enough, too_few = ({"train": {"x": np.arange(rows) % 7, "label": np.arange(rows) % 2}} for rows in (40, 2))
    assert "site-1 is the only site that trains, so no mask hides" in " ".join(
        summary(boost([enough, too_few], {}))["warnings"]
    )
    refused = boost([enough, too_few], {}, check=False, top={"sites": {"min": 2}})
    assert "no mask could hide its sums; to go on with that site alone, set sites.min to 1" in refused.stderr


def test_a_site_that_requires_masks_keeps_its_histograms_of_scores(boost):
    x, y, _ = made_up("binary:logistic")
    sites = [{"train": columns_of(x, y, rows), "val": columns_of(x, y, VAL)} for rows in np.array_split(TRAIN, 2)]
    params = {"objective": "binary:logistic", "eval_metric": ["logloss", "auc"]}
    demand = {"policy": {"require_secure_aggregation": True}}
    out = boost(sites, params, 2, site_yml=demand)
    assert summary(out)["metrics"]["val"]["auc"] is None and summary(out)["metrics"]["val"]["logloss"] < 0.7
    assert (
        "auc and aucpr are without site-2, whose policy keeps histograms of scores at the site"
        in summary(out)["warnings"]
    )
    assert (
        "end eval_metric with a loss"
        in boost(sites, params, site_yml=demand, early_stopping_rounds=2, check=False).stderr
    )


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 1], {}, "each label is 0 or 1, but survival:cox takes the time of the event"),
        ([3, 8], {}, "site-1 has no censored row"),
        ([-3, -8], {"early_stopping_rounds": 1}, "with at least policy.min_count events"),
    ],
)
def test_labels_that_cannot_be_survival_times_are_named(boost, labels, options, message):
    table = {"x": np.arange(40) % 7, "label": labels * 20}
    ran = boost([{"train": table, "val": table}], {"objective": "survival:cox"}, 2, check=False, **options)
    assert message in ran.stdout + ran.stderr


def test_a_site_whose_gpu_cannot_be_used_says_so_and_grows_the_same_trees(boost):
    x, y, _ = made_up("reg:squarederror")
    plain, other = (
        boost(skewed(x, y, TRAIN, VAL), {}, 2, site_yml={"device": device}) for device in ("cpu", "cuda:63")
    )
    assert (plain / "model.json").read_text() == (other / "model.json").read_text()
    assert "site-1 grows its trees on the CPU, and not on cuda:63: " in " ".join(summary(other)["warnings"])


def survival_times(x, random):
    days = random.exponential(np.exp(-np.nan_to_num(x[:, 0] + x[:, 1] * x[:, 2]) / 2)).astype(np.float32)
    return np.where(random.random(len(x)) < 0.3, -days, days)


def test_at_one_site_and_with_no_ties_every_round_of_cox_is_xgboosts(muster, boost, tmp_path):
    x, _, _ = made_up("reg:squarederror", levels=20)
    y, params = survival_times(x, np.random.default_rng(1)), {"objective": "survival:cox", "max_depth": 3}
    out = boost([{"train": columns_of(x, y, TRAIN)}], params)
    rows, scores = matrix(x[TRAIN], y[TRAIN]), {}
    theirs = xgboost.train(params, rows, 10, evals=[(rows, "train")], evals_result=scores, verbose_eval=False)
    assert history(out, "train", "cox-nloglik") == pytest.approx(scores["train"]["cox-nloglik"], rel=1e-5)
    new = write_csv(tmp_path / "new.csv", dict(zip(names_of(x), x[TRAIN].T, strict=True)))
    muster("predict", out, "--input", new, "--out", tmp_path / "p.csv")
    assert np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1)[:, -1] == pytest.approx(
        theirs.predict(rows), rel=1e-4
    )
    muster("report", out, "--out", page := tmp_path / "report.html")
    assert "The Cox partial likelihood was stratified by site" in page.read_text()


def test_cox_is_stratified_so_a_sites_own_clock_changes_no_tree(boost):
    x, _, _ = made_up("reg:squarederror")
    y = survival_times(x, np.random.default_rng(1))

    def run(speed, **more):
        sites = [{"train": columns_of(x, y, TRAIN)}, {"train": columns_of(x, y * speed, VAL)}]
        return boost([*sites, {"test": columns_of(x, y, TRAIN)}], {"objective": "survival:cox"}, 3, **more)

    out = run(1)
    assert (out / "model.json").read_text() == (run(64) / "model.json").read_text()
    booster = xgboost.Booster(model_file=out / "model.json")
    expected = float(booster.eval(matrix(x[TRAIN], y[TRAIN])).split(":")[1])
    assert summary(out)["metrics"]["external"]["cox-nloglik"] == pytest.approx(expected, rel=1e-5)
    assert "takes no baselines" in run(1, check=False, baselines=["local"]).stderr


@pytest.fixture(scope="module")
def mushrooms():
    folder = ROOT.parent / "shared/data"
    if not (folder / "agaricus.txt.train").exists() and "CI" not in os.environ:
        pytest.skip("the mushroom files are not beside the checkout")
    return folder / "agaricus.txt.train", folder / "agaricus.txt.test"


def test_the_mushrooms_give_xgboosts_log_loss_in_every_round(muster, boost, mushrooms, tmp_path):
    params = {"objective": "binary:logistic", "max_depth": 2, "eta": 1}
    x, y, test_x, test_y = datasets.load_svmlight_files(mushrooms, zero_based=True)
    scores, test = {}, xgboost.DMatrix(test_x, test_y)
    xgboost.train(params, xgboost.DMatrix(x, y), 20, evals=[(test, "test")], evals_result=scores, verbose_eval=False)
    dataset = {"format": "libsvm", "train": str(mushrooms[0]), "test": str(mushrooms[1])}
    (tmp_path / "site.yml").write_text(json.dumps({"datasets": {"d": dataset}}))
    models = set()
    for count in (2, 3, 5):
        sites = tmp_path / f"{count} sites"
        muster(
            "data",
            "split",
            tmp_path / "site.yml",
            "--dataset",
            "d",
            "--sites",
            count,
            "--dirichlet",
            0.5,
            "--out",
            sites,
        )
        out = boost(sites, params, 20)
        assert history(out, "test", "logloss") == pytest.approx(scores["test"]["logloss"], abs=1e-4)
        models.add((out / "model.json").read_text())
    assert len(models) == 1
    muster("predict", out, "--input", mushrooms[1], "--out", tmp_path / "p.csv")
    predicted = np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1)[:, -1]
    assert predicted == pytest.approx(xgboost.Booster(model_file=out / "model.json").predict(test), abs=1e-6)


@pytest.mark.parametrize(
    ("load", "params"),
    [
        (datasets.load_breast_cancer, {"objective": "binary:logistic"}),
        (datasets.load_digits, {"objective": "multi:softprob", "num_class": 10}),
        (datasets.load_diabetes, {"objective": "reg:squarederror"}),
    ],
)
def test_on_real_data_with_missing_values_the_validation_loss_is_within_three_percent(boost, load, params):
    x, y = load(return_X_y=True)
    params, ours, theirs = params | {"max_depth": 4}, [], []
    for seed in range(5):
        random = np.random.default_rng(seed)
        gappy = np.where(random.random(x.shape) < 0.1, np.nan, x).astype(np.float32)
        train, val = np.split(random.permutation(len(y)), [len(y) * 7 // 10])
        ours += summary(boost(skewed(gappy, y, train, val), params, 20))["metrics"]["val"].values()
        booster = xgboost.train(params | {"nthread": 1}, matrix(gappy[train], y[train]), 20)
        theirs.append(float(booster.eval(matrix(gappy[val], y[val])).split(":")[1]))
    print(load.__name__, np.mean(ours), np.mean(theirs))
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.03)


def test_categories_one_class_and_an_empty_column_train_and_an_absent_column_is_refused(muster, boost, tmp_path):
    wards = ["A", "B", "C", ""] * 10
    first = {
        "ward": wards,
        "age": [""] * 40,
        "void": [""] * 40,
        "label": ["ill" if w == "B" else "well" for w in wards],
    }
    second = {"age": range(40), "void": ["NA"] * 40, "ward": ["C"] * 40, "label": ["well"] * 40}
    data = {"classes": ["well", "ill"], "categorical": {"ward": ["A", "B", "C"]}}
    params = {"objective": "binary:logistic", "eval_metric": ["aucpr", "error"]}
    out = boost([{"train": first}, {"train": second}], params, data=data)
    assert xgboost.Booster(model_file=out / "model.json").feature_names == ["ward=A", "ward=B", "ward=C", "age", "void"]
    muster("predict", out, "--input", write_csv(tmp_path / "new.csv", first), "--out", tmp_path / "p.csv")
    with open(tmp_path / "p.csv", newline="") as text:
        rows = list(csv.DictReader(text))
    assert [row["class"] for row in rows] == first["label"]
    ranked = metrics.average_precision_score([w == "B" for w in wards], [float(row["p_ill"]) for row in rows])
    assert summary(out)["metrics"]["train"] == {"aucpr": ranked, "error": 0}

    del second["age"]
    ran = boost([{"train": first}, {"train": second}], params, data=data, check=False)
    assert 'the column "age" is at site-1, but not at site-2' in ran.stderr


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_leaves": 8}, 'the parameter "max_leaves" is not supported; those that are: objective, num_class, eta'),
        ({"eta": 1, "learning_rate": 1}, "another name"),
        ({"objective": "multi:softprob"}, 'needs "num_class"'),
        ({"eval_metric": "logloss"}, "choose from rmse, mae"),
        ({"objective": "binary:logistic"}, "a label is not one of the objective's 2 classes"),
    ],
)
def test_what_cannot_work_says_why(boost, params, message):
    assert message in boost([{"train": {"x": [1, 2], "label": [0, 2]}}], params, check=False).stderr


def test_the_example_runs_as_it_stands(muster, tmp_path):
    subprocess.run([sys.executable, ROOT / "jobs/data/make_biopsies.py", tmp_path / "table"], check=True)
    muster(
        "data", "split", tmp_path / "table/site.yml", "--dataset", "biopsies", "--sites", 4, "--out", tmp_path / "data"
    )
    muster("simulate", ROOT / "jobs/boosted-trees", "--sites", tmp_path / "data", "--out", tmp_path / "out")
    assert summary(tmp_path / "out")["metrics"]["test"]["auc"] > 0.98
