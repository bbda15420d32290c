"""The floor that a site has with no policy at all: no figure comes from fewer than five rows."""

import csv
import json

import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from study import Study, boosting_job, linear_job, write_table

ONE_ROW = {"steps": 1, "batch_size": 1, "shuffle": False}
SCORED = {"evaluate": {"test": {}}}


@pytest.fixture
def study(program, tmp_path):
    with Study(program, tmp_path) as running:
        yield running


@pytest.fixture
def three(program, tmp_path):
    with Study(program, tmp_path, sites=3) as running:
        yield running


def classifier(sites=1, trainer=None, **controller):
    job = linear_job(controller, trainer, sites=sites, model={"type": "torch.mlp", "layers": [2, 2]})
    job["data"].update(problem="classification", classes=[0, 1])
    return job


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


@pytest.mark.parametrize("trainer", [ONE_ROW, {"steps": 2, "batch_size": 2}])
def test_no_update_or_loss_comes_from_fewer_rows_than_the_floor(study, trainer):
    job = linear_job({"max_failed_rounds": 3}, trainer)
    ended = study.complete(job)
    assert not ended.model()["0.bias"].any() and ended.summary["metrics"] == {}
    assert ended.state == "failed" and "fewer than 5 rows, the site's policy.min_count" in ended.reason
    (line,) = [line for line in study.audit("site-1") if line["action"] == "result"]
    assert (line["outcome"], line["rows"]) == ("sat_out", trainer["steps"] * trainer["batch_size"])
    assert "FAILED  min_count" in study.run("site-1", "site", "check", "--job", study.job_folder(job)).stdout


def test_the_audit_log_has_the_rows_that_were_really_used(study):
    (line,) = study.results(study.complete(linear_job(trainer={"steps": 2, "batch_size": 4})).id)
    assert (line.get("rows"), line["samples"]) == (8, 200)


def test_a_row_counts_once_and_only_if_it_weighs_anything(study):
    write_table(study.table(), 4)
    assert "min_count" in study.complete(linear_job(trainer={"epochs": 100, "batch_size": 1})).reason
    assert not list((study.workspace("server") / "jobs").glob("*/logs/sites/*"))
    study.table().write_text("mrn,a,b,sick\n" + "".join(f"{row},{row},1,{int(row == 0)}\n" for row in range(50)))
    study.set_policy({}, label="sick")
    assert "min_count" in study.complete(classifier(trainer={"class_weights": [0, 1]})).reason
    assert study.complete(classifier()).state == "completed"


def test_a_split_of_one_row_is_not_scored_and_the_status_says_so(study):
    write_table(study.table(split="test"), 1)
    for job in [linear_job(SCORED), boosting_job()]:
        ended = study.complete(job)
        assert ended.state == "completed"
        assert list(ended.summary["metrics"]) == ["train"]
        assert any("site-1" in warning and "min_count" in warning for warning in study.status(ended.id)["warnings"])
    watched = study.complete(linear_job({**SCORED, "early_stopping": {"split": "test"}}))
    assert 'early stopping watches the split "test", but no site can' in watched.reason


def test_a_column_with_one_value_sends_no_statistics(three):
    for site in three.sites:
        write_table(three.table(site), 50, rare=[777.25] if site == "site-1" else [])
    job = linear_job(sites=3)
    job["data"] = {"problem": "regression", "columns": ["a", "rare"]}
    ended = three.complete(job)
    assert "777.25" not in ended.text()
    assert 'the column "rare"' in ended.reason and "min_count" in ended.reason

    write_table(three.table("site-2"), 50, rare=[1, 2, 3, 4, 5])
    ended = three.complete(job)
    assert json.loads((ended.folder / "inference.json").read_text())["statistics"]["mean rare"] == 3
    assert any("are without site-1, site-3" in warning for warning in ended.warnings)
    trees = three.complete(boosting_job(["rare"], sites=3, min_child_weight=0))
    assert trees.state == "completed" and "777.25" not in trees.text()


@pytest.mark.parametrize(
    "controller",
    [{"type": "fedavg"}, {"type": "cyclic"}, {"secure_aggregation": {"threshold": 2}, "quorum": "all"}, "boosting"],
)
def test_a_small_site_sits_out_and_the_others_make_the_model_that_they_would_alone(three, controller):
    write_table(three.table("site-3"), 4)
    job = boosting_job(sites=3) if controller == "boosting" else linear_job(controller, sites=3)
    with_it = three.complete(job)
    without = three.complete({**job, "sites": {"min": 2, "only": ["site-1", "site-2"]}})
    model = "model.json" if controller == "boosting" else "model.safetensors"
    assert (with_it.folder / model).read_bytes() == (without.folder / model).read_bytes()
    assert [warning for warning in with_it.warnings if warning.startswith("site-3 sits out")] == with_it.warnings != []


@pytest.mark.parametrize("select", ["random", "first_come"])
def test_a_cohort_that_sits_out_whole_is_drawn_again(three, select):
    for site in ["site-2", "site-3"]:
        write_table(three.table(site), 2)
    ended = three.complete(linear_job({"rounds": 6, "cohort": 1, "select": select}, sites=3))
    assert (ended.state, len(three.results(ended.id))) == ("completed", 6)


@pytest.mark.parametrize("controller", [{}, {"edge_rounds": 2}])
def test_sites_sit_out_below_edges_and_simulate_sets_their_floor(study, muster, tmp_path, controller):
    for number, rows in enumerate([3, 4, 2, 50], 1):
        (site := tmp_path / f"sites/site-{number}").mkdir(parents=True)
        write_table(site / "train.csv", rows)
        (site / "site.yml").write_text("datasets: {d: {format: csv, label: y, train: train.csv}}")

    def warnings(out, *flags):
        job = study.job_folder(linear_job(controller, sites=4))
        muster("simulate", job, "--sites", tmp_path / "sites", "--edges", 2, "--out", tmp_path / out, *flags)
        return json.loads((tmp_path / out / "summary.json").read_text())["warnings"]

    assert sorted(warning[:15] for warning in warnings("default")) == [f"site-{n} sits out" for n in (1, 2, 3)]
    assert warnings("lifted", "--min-count", 1) == []


@pytest.mark.parametrize("make_job", [classifier, "boosting"])
def test_an_evaluations_bins_are_merged_and_the_sites_own_metrics_stay_exact(three, muster, make_job):
    for site in three.sites:
        three.set_policy({}, site, label="sick")
    trees = boosting_job(sites=3, objective="binary:logistic", eval_metric=["auc", "aucpr"])
    ended = three.complete(trees if make_job == "boosting" else classifier(3, **SCORED))
    history = {row["site"]: row for row in rows_of(ended.folder / "history/test.csv")}
    labels, scores = [], []
    for site in three.sites:
        out = three.folder / f"{site}.csv"
        muster("predict", ended.folder, "--input", three.table(site, "test"), "--out", out)
        own_labels = [int(row["sick"]) for row in rows_of(three.table(site, "test"))]
        own_scores = [float(row["p_1"]) for row in rows_of(out)]
        assert float(history[site]["auc"]) == pytest.approx(roc_auc_score(own_labels, own_scores), abs=2e-3)
        precision = history[site]["aucpr" if make_job == "boosting" else "auprc"]
        assert float(precision) == pytest.approx(average_precision_score(own_labels, own_scores), abs=2e-3)
        labels, scores = labels + own_labels, scores + own_scores
    pooled = ended.summary["metrics"]["test"]
    assert 0 < pooled.get("auc_bound", 0) < 0.2
    assert abs(pooled["auc"] - roc_auc_score(labels, scores)) <= pooled["auc_bound"]


def test_a_site_can_keep_all_metrics_to_itself(study):
    study.set_policy({"share_metrics": False})
    for job in [linear_job(SCORED, {"steps": 100}), boosting_job()]:
        ended = study.complete(job)
        assert (ended.state, ended.summary["metrics"]) == ("completed", {})
    assert not any(
        line["action"] == "report" or any(key.startswith("metrics") for key in line) for line in study.audit("site-1")
    )
