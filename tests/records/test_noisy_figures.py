"""A table's statistics and a model's scores, with noise that hides each record."""

import json

import numpy as np
import pytest
import torch
from one_site import zeros
from sklearn import metrics

BUDGET = {"privacy_budget": {"d": {"epsilon": 1e15, "unit": "record"}}}
STILL = {"steps": 1, "optimizer": {"lr": 0}, "dp_sgd": {"clip": 1, "noise_multiplier": 1e6, "sample_rate": 1}}


def statistics_of(one, columns, noise):
    executor = {"tasks": "statistics", "type": "statistics", "dataset": "d", "record_noise": noise}
    one.run({"type": "torch.mlp", "layers": ["auto", 2]}, STILL, others=[executor], data={"columns": columns})
    pooled = json.loads((one.out / "inference.json").read_text())["statistics"]
    return np.array([[pooled[f"{key} {column}"] for key in ["mean", "deviation"]] for column in columns])


def test_statistics_cut_values_to_their_bounds_and_count_a_patient_once(site):
    table = {"a": [10, 20, 30, 999, "", *[50] * 6], "label": [0, 1] * 5 + [0], "patient": [1, 2, 3, 4, 5, *[6] * 6]}
    one = site().with_table(table, {"holdout": {"group": "patient"}}, policy=BUDGET)
    found = statistics_of(one, ["a"], {"noise_multiplier": 1e-6, "bounds": {"a": [0, 100]}})
    values = np.array([10, 20, 30, 100, 50])
    assert found[0] == pytest.approx([values.mean(), values.std()], abs=1e-3)


def test_the_noise_of_statistics_grows_with_the_columns_and_is_charged(site):
    columns = [f"c{number}" for number in range(300)]
    table = {column: [-1, 1] * 1000 for column in columns} | {"label": [0, 1] * 1000}
    one = site().with_table(table, {}, policy=BUDGET)
    found = statistics_of(one, columns, {"epsilon": 1, "bounds": dict.fromkeys(columns, [-2, 2])})
    # The multiplier for epsilon 1, times the norm of 900 sums and the bounds' radius, over the rows.
    assert found[:, 0].std() == pytest.approx(3.731 * 30 * 2 / 2000, rel=0.22)
    assert one.spent()["record"]["epsilon"] == pytest.approx(1, abs=1e-3) and one.spent()["record"]["covers_all"]


@pytest.mark.parametrize("bounds, fault", [({}, 'lacks the column "a"'), ({"a": [0, 1], "c": [0, 1]}, 'has "c"')])
def test_each_column_needs_bounds(site, muster, bounds, fault):
    noise = {"epsilon": 1, "bounds": bounds}
    executor = {"tasks": "statistics", "type": "statistics", "dataset": "d", "record_noise": noise}
    job = site().write({"type": "torch.mlp", "layers": [1, 2]}, STILL, others=[executor], data={"columns": ["a"]}).job
    assert fault in muster("job", "check", job, check=False).stderr


def scored(site, classes, multiplier, rounds=1, gap=1):
    draw = np.random.default_rng(0)
    y = draw.integers(classes, size=2000)
    x = (gap * np.eye(classes)[y] + draw.normal(size=(2000, classes))).astype(np.float32)
    evaluator = {"tasks": "evaluate", "type": "torch.evaluator", "dataset": "d"}
    evaluator["record_noise"] = {"noise_multiplier": multiplier}
    start = zeros(classes, classes) | {"0.weight": torch.eye(classes)}
    controller = {"rounds": rounds, "evaluate": {"test": {"best": "accuracy"}}}
    one = site().with_arrays(x, y, policy=BUDGET)
    return one.run({"type": "torch.mlp", "layers": [classes] * 2}, STILL, start, controller, [evaluator]), x, y


@pytest.mark.parametrize("classes", [2, 4])
def test_with_next_to_no_noise_the_scores_are_the_exact_ones(site, classes):
    one, x, y = scored(site, classes, 1e-6)
    found, predicted = one.summary()["metrics"]["test"], x.argmax(1)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted), abs=1e-6)
    assert found["precision_macro"] == pytest.approx(metrics.precision_score(y, predicted, average="macro"), abs=1e-6)
    assert found["recall_macro"] == pytest.approx(metrics.recall_score(y, predicted, average="macro"), abs=1e-6)
    assert "loss" not in found
    if classes == 2:
        assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, x[:, 1] - x[:, 0]), abs=0.01)


@pytest.mark.parametrize("classes", [2, 4])
def test_each_evaluation_has_fresh_noise_and_is_charged(site, classes):
    one, x, y = scored(site, classes, 5, rounds=100)
    rounds = [json.loads(line) for line in (one.out / "rounds.jsonl").read_text().splitlines()]
    share = metrics.accuracy_score(y, x.argmax(1))
    # There are 10 cells of hits and 10 of misses, or else 4 of each, where a miss has twice the variance.
    hits, misses = (10, 10) if classes == 2 else (4, 8)
    wanted = 5 * np.sqrt(hits * (1 - share) ** 2 + misses * share**2) / 2000
    assert np.std([line["metrics"]["test"]["accuracy"] for line in rounds]) == pytest.approx(wanted, rel=0.4)
    assert one.spent()["releases"] == 200 and one.spent()["record"]["epsilon"] == pytest.approx(9.997, abs=0.01)


def test_noise_in_empty_bins_does_not_drag_a_good_models_score_far_down(site):
    one, _, _ = scored(site, 2, 50, rounds=100, gap=20)
    rounds = [json.loads(line) for line in (one.out / "rounds.jsonl").read_text().splitlines()]
    # Cutting each bin to 0 by itself would give 0.915.
    assert np.mean([line["metrics"]["test"]["accuracy"] for line in rounds]) > 0.935
