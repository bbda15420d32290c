"""Scorecards, beside the figures of the pooled rows' exact scores."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from analyses import MASKS, study_job
from scipy.stats import norm
from scoring import (
    DATA,
    SCRIPT,
    about,
    boosting_job,
    delong,
    evaluation_job,
    figures,
    require_exact,
    scored_rows,
    script_job,
    simulate,
    table,
)
from tables import classifier_job

SEX = {"subgroups": {"sex": ["F", "M"]}}
EXACT = ("--min-count", 1)


def deal(bench, sizes=(150, 400, 60), splits=("test",), policies=None, **options):
    """Returns each split's pooled rows, with their sites."""
    pooled = {split: [] for split in splits}
    for number, size in enumerate(sizes, 1):
        own = {split: scored_rows(size, (number, place), **options) for place, split in enumerate(splits)}
        bench.site(
            f"site-{number}", policy=(policies or {}).get(number), **{k: v.to_dict("list") for k, v in own.items()}
        )
        for split, rows in own.items():
            pooled[split].append(rows.assign(site=f"site-{number}"))
    return {split: pd.concat(parts, ignore_index=True) for split, parts in pooled.items()}


def masked(job):
    job["server"]["controllers"][0] |= MASKS
    return job | {"sites": {"min": 3}}


@pytest.mark.parametrize("masks", [False, True])
def test_a_scripts_scores_give_the_figures_of_the_pooled_rows(bench, masks):
    rows = deal(bench)["test"]
    job = script_job(threshold=0.3, **SEX)
    ended = simulate(bench, masked(job) if masks else job, *EXACT)
    require_exact(figures(ended), rows.score, rows.sick, 0.3)
    for sex, own in rows.groupby("sex"):
        require_exact(figures(ended, subgroup=f"sex={sex}"), own.score, own.sick, 0.3)
    assert table(ended).site.nunique() == (1 if masks else 4)
    for (site, sex), own in [] if masks else rows.groupby(["site", "sex"]):
        require_exact(figures(ended, site=site, subgroup=f"sex={sex}"), own.score, own.sick, 0.3)
    assert ended.summary["averaged"] == []
    assert ended.summary["metrics"]["evaluate"]["auc"] == figures(ended).value["auc"]

    sick, whole = rows.sick == "yes", "site == '(pooled)' and subgroup == '(all)'"
    tenths = rows.assign(sick=sick).groupby((rows.score * 10).astype(int))
    calibration = table(ended, file="calibration.csv").query(whole)
    np.testing.assert_allclose(calibration[["predicted", "observed"]], tenths[["score", "sick"]].mean(), atol=1e-9)
    for point in table(ended, file="roc.csv").query(whole).dropna().itertuples():
        called = rows.score >= point.threshold
        expected = called[sick].mean(), 1 - called[~sick].mean(), sick[called].mean()
        assert (point.sensitivity, point.specificity, point.ppv) == pytest.approx(expected)


@pytest.mark.parametrize("floor, count", [(1, 1000), (5, 500)])
def test_the_aucs_interval_covers_the_truth_in_95_of_100_draws(bench, floor, count):
    """Each subgroup is one draw of about 320 rows, dealt out to four sites.

    Over 500 draws, chance alone moves the share by 0.01: the exact intervals cover 0.926 of the first 500 here, and
    0.943 of 6,000.
    """
    levels, covered = [f"g{number}" for number in range(100)], []
    for repeat in range(count // 100):
        for site in range(4):
            bench.site(f"site-{site}", test=scored_rows(8000, (repeat, site), levels=levels).to_dict("list"))
        ended = simulate(bench, script_job(subgroups={"sex": levels}), "--min-count", floor)
        draws = table(ended).query("site == '(pooled)' and metric == 'auc' and subgroup != '(all)'")
        truth = norm.cdf(1.2 / np.sqrt(2))
        covered += list((draws.conf_low <= truth) & (truth <= draws.conf_high))
    print("covered", np.mean(covered))
    assert len(covered) == count and 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("masks", [False, True])
def test_a_threshold_is_chosen_on_val_and_applied_to_test(bench, masks):
    rows = deal(bench, splits=("val", "test"))
    job = script_job(threshold="val")
    ended = simulate(bench, masked(job) if masks else job, *EXACT)
    val, threshold = rows["val"], about(ended)["threshold"]

    def youden(cut):
        return (val.score[val.sick == "yes"] >= cut).mean() + (val.score[val.sick == "no"] < cut).mean()

    assert youden(threshold) == pytest.approx(max(map(youden, val.score)), abs=0.003)
    require_exact(figures(ended), rows["test"].score, rows["test"].sick, threshold)


@pytest.mark.parametrize("masks", [False, True])
def test_small_subgroups_and_bins_are_withheld(bench, masks):
    pooled = []
    for number in range(1, 4):
        rows = scored_rows(200, number)
        rows.loc[0, "sex"], rows.loc[1:59, "sex"] = "X", None
        pooled.append(rows)
        bench.site(f"site-{number}", test=rows.fillna("").to_dict("list"))
    job = script_job(subgroups={"sex": ["F", "M", "X"]})
    ended = simulate(bench, masked(job) if masks else job)
    sizes = table(ended).query("metric == 'rows'").set_index(["site", "subgroup"]).value
    for site, own in sizes.groupby("site"):
        # The next smallest goes with it, or the total would give it away.
        assert np.isnan(own[site, "sex=X"]) and own.isna().sum() >= (1 if site == "(pooled)" and not masks else 2)
    assert any("sex=X is withheld" in note for note in about(ended)["notes"])
    assert table(ended, file="calibration.csv").rows.min() >= 5
    rows, found = pd.concat(pooled), figures(ended)
    exact = delong(rows.score, (rows.sick == "yes").to_numpy())
    assert abs(found.value["auc"] - exact[0]) <= found.value.get("auc_bound", 0) + 0.001
    np.testing.assert_allclose(found.loc["auc"], exact, atol=0.002 if masks else 0.01)
    if not masks:
        own = delong(pooled[0].score, (pooled[0].sick == "yes").to_numpy())
        np.testing.assert_allclose(figures(ended, site="site-1").loc["auc"], own, atol=0.0005)


def test_a_fault_in_a_subgroup_shows_before_any_training_and_an_untrained_network_is_not_scored(bench, muster):
    deal(bench, splits=("train", "test"))
    for job in [
        classifier_job({"evaluate": {"test": {}, "subgroups": {"sex": ["F"]}}}),
        boosting_job(evaluate={"subgroups": {"sex": ["F"]}}),
    ]:
        ended = simulate(bench, job)
        assert ended.summary["rounds"] == 0 and "a category that the job does not list" in ended.reason
    job = evaluation_job({"type": "torch.mlp", "layers": [2, 2]}, {"type": "torch.evaluator"}, DATA)
    assert "nothing has trained" in muster("job", "check", bench.job_folder(job), check=False).stderr


def test_a_sites_policy_decides_what_it_adds(bench):
    rows = deal(
        bench, (90, 90, 90, 90), policies={1: {"share_metrics": False}, 2: {"require_secure_aggregation": True}}
    )["test"]
    plain = simulate(bench, script_job())
    assert figures(plain).value["rows"] == 180
    assert (
        "site-1 are not in these figures" in about(plain)["notes"][0] and "without site-2" in about(plain)["notes"][1]
    )
    ended, others = simulate(bench, masked(script_job())), rows[rows.site != "site-1"]
    assert figures(ended).value["brier"] == pytest.approx(np.mean((others.score - (others.sick == "yes")) ** 2))


@pytest.mark.parametrize(
    "sent, cause",
    [
        ("scores=rows.a, labels=rows.a > 0", "put logits through"),
        ("scores=rows.score, labels=rows.sick", "labels must be an array of numbers"),
        ("scores=rows.score[1:], labels=rows.a > 0", "as many rows"),
        ("scores=rows.score", "go together"),
        ("scores=rows.score, labels=rows.a > 0", 'subgroups={"sex": values}'),
        ("scores=rows.score, labels=rows.a > 0, subgroups={'sex': rows.sick}", "a category that the job does not list"),
    ],
)
def test_a_script_is_told_what_is_wrong_with_its_scores(bench, sent, cause):
    deal(bench, [30])
    text = SCRIPT[: SCRIPT.index("scores=")] + sent + "))"
    assert cause in simulate(bench, script_job(**SEX), files={"scripts/s.py": text.encode()}).reason


GLM = {"type": "glm", "family": "binomial", "formula": "sick ~ a + sex"}
TRAININGS = {
    "network": classifier_job({"evaluate": {"test": {}, **SEX}}),
    "trees": boosting_job(evaluate=SEX),
    "glm": study_job([GLM], {"sex": ["F", "M"], "sick": ["no", "yes"]}),
}


@pytest.mark.parametrize("kind", TRAININGS)
def test_a_finished_model_is_scored_as_it_predicts(bench, kind):
    rows = deal(bench, splits=("train", "test"))["test"]
    trained = simulate(bench, TRAININGS[kind], *EXACT)
    rows.to_csv(bench.folder / "rows.csv", index=False)
    scores = np.array([float(row["p_yes"]) for row in bench.predict(trained.folder, bench.folder / "rows.csv")])
    folder = trained.folder / ("analyses/glm" if kind == "glm" else "")
    files = {file.name: file.read_bytes() for file in folder.glob("*.*")}
    if kind == "network":
        model = {"type": "torch.mlp", "layers": [2, 2], "weights": "model.safetensors"}
        assert (
            "inference: inference.json"
            in simulate(bench, evaluation_job(model, {"type": "torch.evaluator"}, DATA), files=files).reason
        )
        job = evaluation_job(model, {"type": "torch.evaluator"}, DATA, inference="inference.json", **SEX)
    elif kind == "trees":
        job = evaluation_job({"type": "boosting.model", "file": "model.json"}, {"type": "boosting"}, DATA, **SEX)
    else:
        job = evaluation_job({"type": "glm.model", "file": "model.json"}, {"type": "analysis"}, **SEX)
    if kind == "trees":
        swapped = job | {"data": DATA | {"classes": ["yes", "no"]}}
        assert "worse than chance" in simulate(bench, swapped, files=files).warnings[0]
    results = [(simulate(bench, one, *EXACT, files=files), "evaluate") for one in [job, masked(deepcopy(job))]]
    for ended, name in results + ([] if kind == "glm" else [(trained, "test")]):
        require_exact(figures(ended, name), scores, rows.sick, within=1e-6)
        women = rows.sex == "F"
        require_exact(figures(ended, name, subgroup="sex=F"), scores[women], rows.sick[women], within=1e-6)


def test_after_early_stopping_the_best_model_is_the_one_that_is_scored(bench):
    deal(bench, splits=("train", "val", "test"))
    stopping = {"rounds": 30, "evaluate": {"val": {}, "test": {}}, "early_stopping": {"patience": 2}}
    job = classifier_job(stopping, {"optimizer": {"type": "sgd", "lr": 8}})
    job["server"]["controllers"].append({"type": "evaluate"})
    ended = simulate(bench, job)
    best = ended.summary["best"]["val"]
    assert best["other_splits"]["test"]["auc"] != ended.summary["metrics"]["test"]["auc"]
    for name in ["test", "evaluate"]:
        assert figures(ended, name).value["auc"] == pytest.approx(best["other_splits"]["test"]["auc"], abs=1e-12)
        assert about(ended, name)["model_chosen_by"] == "val"


@pytest.mark.parametrize(
    "controller, cause",
    [
        ({"evaluate": {"test": {}, "threshold": 50}}, "a probability from 0 to 1"),
        ({"evaluate": {"test": {}, "threshold": "val"}}, "must list that split"),
        ({"evaluate": {"test": {}, "subgroups": ["sex"]}}, "as in subgroups: {sex: [A, B]}"),
        ({"evaluate": {"test": {"sites": 0}}}, "at least 1"),
        ({"baselines": ["local"]}, '"evaluate" must list one'),
        ({"baselines": ["locl"], "evaluate": {"test": {}}}, 'did you mean "local"'),
    ],
)
def test_a_job_that_cannot_be_scored_fails_its_check(bench, muster, controller, cause):
    assert cause in muster("job", "check", bench.job_folder(classifier_job(controller)), check=False).stderr
