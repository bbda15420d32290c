"""What a boosting job leaves in its result, as XGBoost of today and of earlier years reads it."""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import xgboost
from trees import OBJECTIVES, TRAIN, VAL, columns_of, made_up, names_of, skewed, summary, write_csv

PREDICT = """
import json, sys, numpy, xgboost
x = numpy.load(sys.argv[1])
boosters = [xgboost.Booster(model_file=file) for file in sys.argv[2:]]
outputs = [one.predict(xgboost.DMatrix(x, feature_names=one.feature_names)).tolist() for one in boosters]
print(json.dumps([xgboost.__version__, outputs]))
"""


def predicted_by_muster(muster, out, columns):
    muster("predict", out, "--input", write_csv(out.with_name("new.csv"), columns), "--out", out.with_name("p.csv"))
    return np.loadtxt(out.with_name("p.csv"), delimiter=",", skiprows=1, ndmin=2)


@pytest.mark.parametrize("objectives", [OBJECTIVES, ["survival:cox"]])
def test_models_predict_alike_in_xgboost_2_1_and_3_0_and_the_newest(muster, boost, tmp_path, objectives):
    outs, expected = [], []
    for objective in objectives:
        x, y, _ = made_up(objective if objective in OBJECTIVES else "reg:squarederror")
        y = y / 1000 + 100 if objective == "reg:squarederror" else y
        outs.append(boost(skewed(x, y, TRAIN, VAL), {"objective": objective, **OBJECTIVES.get(objective, {})}, 4))
        table = predicted_by_muster(muster, outs[-1], dict(zip(names_of(x), x[VAL].T, strict=True)))
        expected.append(table[:, -3:] if objective == "multi:softprob" else table[:, -1])
    np.save(tmp_path / "x.npy", x[VAL])
    versions = []
    for folder in [*os.environ["MUSTER_EARLIER_XGBOOSTS"].split(":"), ""]:
        command = [sys.executable, "-c", PREDICT, tmp_path / "x.npy", *(out / "model.json" for out in outs)]
        ran = subprocess.run(command, env=os.environ | {"PYTHONPATH": folder}, capture_output=True, check=True)
        version, outputs = json.loads(ran.stdout)
        versions.append(version)
        for theirs, ours in zip(outputs, expected, strict=True):
            assert np.array(theirs) == pytest.approx(ours, rel=1e-5, abs=1e-6), version
    assert versions == ["2.1.4", "3.0.5", xgboost.__version__]


def test_names_that_xgboost_refuses_get_stand_ins_that_muster_still_knows(muster, boost):
    random = np.random.default_rng(0)
    glucose, other, old = random.random(200).round(2), random.random(200).round(2), random.random(200) < 0.5
    inputs = {"glucose [mmol/L]": glucose, "glucose (mmol/L)": other, "âge": np.where(old, ">=65", "<65")}
    table = inputs | {"label": (glucose + old > 1) * 1}
    data = {"categorical": {"âge": ["<65", ">=65"]}}
    out = boost([{"train": table, "test": table}], {"objective": "binary:logistic"}, data=data)
    booster = xgboost.Booster(model_file=out / "model.json")
    assert booster.feature_names == ["glucose (mmol/L)_", "glucose (mmol/L)", "âge=lt65", "âge=>=65"]
    rows = xgboost.DMatrix(np.stack([glucose, other, ~old, old], 1), feature_names=booster.feature_names)
    assert predicted_by_muster(muster, out, inputs)[:, -1] == pytest.approx(booster.predict(rows), abs=1e-6)
    # The scorecard comes from the sites' reading of the file.
    assert (out / "scores/test/scores.json").exists()
    assert summary(out)["metrics"]["test"]["logloss"] < 0.2


def test_without_early_stopping_further_trees_count_in_xgboosts_classifier(boost):
    x, y, _ = made_up("binary:logistic")
    file = boost(skewed(x, y, TRAIN, VAL), {"objective": "binary:logistic"}, 3) / "model.json"
    booster = xgboost.Booster(model_file=file)
    assert booster.attr("best_iteration") is None
    booster.feature_names = None
    longer = xgboost.XGBClassifier(n_estimators=20, n_jobs=1).fit(x[TRAIN], y[TRAIN], xgb_model=booster)
    all_trees = longer.get_booster().predict(xgboost.DMatrix(x[VAL]), iteration_range=(0, 23))
    assert longer.predict_proba(x[VAL])[:, 1] == pytest.approx(all_trees)
    assert all_trees != pytest.approx(booster.predict(xgboost.DMatrix(x[VAL])), abs=0.05)


def test_the_importance_is_xgboosts_and_the_report_shows_it(muster, boost):
    x, y, _ = made_up("binary:logistic")
    table = columns_of(x, y, TRAIN)
    table["=<b>x2"] = table.pop("x2")
    out = boost([{"train": table}], {"objective": "binary:logistic"})
    booster = xgboost.Booster(model_file=out / "model.json")
    with open(out / "importance.csv", newline="") as text:
        lines = {line.pop("feature").replace("'=<", "=lt"): line for line in csv.DictReader(text)}
    for column, kind in [("splits", "weight"), ("total_gain", "total_gain"), ("total_cover", "total_cover")]:
        found = {feature: float(line[column]) for feature, line in lines.items()}
        assert found == pytest.approx(booster.get_score(importance_type=kind), rel=1e-5)
    shares = [float(line["share"]) for line in lines.values()]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1)
    muster("report", out, "--out", page := out.with_name("report.html"))
    assert "Share of the gain, %<" in page.read_text() and "&lt;b&gt;x2" in page.read_text()
