"""A result says whose rows made it, and a best model is chosen among scores that can be compared."""

import json

import numpy as np
import pytest
from federation import wait_until
from study import Study, boosting_job, linear_job, shift_job
from tables import classifier_job, log_loss, patients, read_csv, write_csv

SLOW = [{"tasks": "train", "type": "shift", "delay": "20ms"}]
# Adds 1 to the model in each round. Each site's loss for each model is in its dataset, with nothing for an error.
SCORER = """
import json, time
import muster.client as flare
flare.init()
while task := flare.receive():
    age = int(task.params["t0"][0])
    if flare.is_train():
        time.sleep(0.05)
        flare.send(flare.FLModel(params={"t0": task.params["t0"] + 1}))
    else:
        losses = json.load(open(flare.dataset()["losses"]))
        flare.send(flare.FLModel(metrics={"loss": losses[min(age, len(losses)) - 1] + 0}))
"""


@pytest.fixture
def study(program, tmp_path):
    with Study(program, tmp_path, sites=2) as running:
        yield running


def stop(study, site):
    study.processes[site].terminate()
    study.processes[site].wait()


def start(study, site):
    study.start(site, "site", "start", "--kit", study.folder / "kits" / site)


def for_all(job, **sites):
    return {**job, "sites": sites}


def test_with_no_minimum_a_job_waits_for_a_busy_site_and_with_one_it_says_who_is_missing(study):
    other = study.submit(for_all(shift_job({"rounds": 100_000}, SLOW), only="site-2"))
    wait_until(lambda: study.status(other)["round"] > 0)
    without = study.complete(shift_job({"rounds": 2}))
    assert without.summary["sites"] == {
        "site-1": {"rounds": 2, "first_round": 1, "last_round": 2, "samples": 1, "scored_rounds": 0}
    }
    assert "busy" in without.summary["absent"]["site-2"] and "site-2: it was busy" in study.admin(
        "job", "status", without.id
    )
    assert study.complete(for_all(shift_job({"cohort": 1}))).state == "completed"

    waiting = study.submit(for_all(shift_job()))
    assert study.status(waiting)["state"] == "queued" and "waiting for site-2" in study.status(waiting)["reason"]
    study.admin("job", "abort", other)
    ended = study.finish(waiting)
    assert list(ended.summary["sites"]) == study.sites and ended.summary["absent"] == {}
    stop(study, "site-2")
    assert study.complete(for_all(shift_job())).summary["absent"] == {"site-2": "it was not connected"}


def test_a_job_waits_for_each_name_that_it_lists_and_says_that_one_was_never_seen(study):
    status = study.status(study.submit(for_all(shift_job(), only=["site-1", "site2"])))
    assert status["state"] == "queued" and '"site2" has never been seen; did you mean "site-2"' in status["reason"]


@pytest.mark.parametrize("broken", [{"type": "torch.trainer", "dataset": "d"}, {"type": "shift", "add": 1000}])
def test_an_error_in_a_masked_round_fails_it_unless_the_job_has_a_quorum(bench, broken):
    for number in range(1, 4):
        bench.site(f"site-{number}", train=patients(5))
    executors = [{"tasks": "train", "sites": "site-3", **broken}, {"tasks": "train", "type": "shift"}]
    masks = {"secure_aggregation": {"threshold": 2}}
    failed = bench.simulate(shift_job(masks, executors, sites=3))
    assert failed.state == "failed" and "site-3" in failed.reason
    summary = bench.simulate(shift_job({**masks, "quorum": 2}, executors, sites=3)).summary
    assert list(summary["sites"]) == ["site-1", "site-2"]
    assert "data.classes" in summary["absent"]["site-3"] or "range" in summary["absent"]["site-3"]


def scored_job(study, losses, rounds, **controller):
    for site, own in zip(study.sites, losses, strict=True):
        study.table(site, "losses").write_text(json.dumps(own))
        study.set_policy({"job_code": "allow"}, site)
        config = json.loads((study.folder / "kits" / site / "site.yml").read_text())
        study.configure(site, {**config, "datasets": {"d": {"format": "files", "losses": "losses.csv"}}})
    executor = {"tasks": ["train", "evaluate"], "type": "python", "script": "scripts/train.py", "dataset": "d"}
    return shift_job({"rounds": rounds, "evaluate": {"val": {}}, **controller}, [executor]), {
        "scripts/train.py": SCORER
    }


def test_when_a_site_joins_the_best_model_is_scored_again_and_patience_restarts(study):
    # Alone, site-1 likes model 1. Together they like each model from the fourth on better than the one before.
    losses = [[0.1, 0.2, 0.2], [5, 5, 5, 4, 3, 2, 1]]
    job, files = scored_job(study, losses, 3, early_stopping={"patience": 3})
    stop(study, "site-2")
    first = study.complete(job, files)
    assert first.summary["best"]["val"] == {"round": 1, "metrics": {"loss": 0.1}}
    start(study, "site-2")
    wait_until(lambda: study.admin("site", "list").count("online") == 2)
    both = study.go_on(first.id, {"server.controllers.0.rounds": 20, "sites.min": 2})
    assert both.summary["best"]["val"] == {"round": 7, "metrics": {"loss": pytest.approx(0.6)}}
    assert both.summary["rounds"] == 10
    assert [both.summary["sites"][site]["first_round"] for site in study.sites] == [1, 4]


def test_a_missed_answer_neither_makes_a_best_model_nor_restarts_patience(study):
    # Model 2 is worse than model 1 at site-1, and would look far better than it without site-2.
    losses = [[1, 1.5, 1.2, 1.2], [9, None, 9, 9]]
    job, files = scored_job(study, losses, 20, early_stopping={"patience": 3}, quorum=1, grace="60s")
    summary = study.complete({**job, "sites": {"min": 2}}, files).summary
    assert (summary["rounds"], summary["best"]["val"]) == (4, {"round": 1, "metrics": {"loss": 5}})
    assert summary["sites"]["site-2"]["missed_rounds"] == 1


@pytest.mark.parametrize("kind", ["network", "trees"])
def test_after_val_has_new_rows_the_best_model_has_the_score_of_those(study, bench, kind):
    for seed, site in enumerate(study.sites):
        write_csv(study.table(site), **patients(100, seed))
        write_csv(study.table(site, "val"), **patients(30, 10 + seed))
        study.configure(
            site, {"datasets": {"d": {"format": "csv", "label": "sick", "train": "train.csv", "val": "val.csv"}}}
        )
    job, metric = classifier_job({"evaluate": {"val": {}}}, sites={"min": 2}), "loss"
    if kind == "trees":
        job, metric = {**boosting_job(sites=2, objective="binary:logistic"), "data": job["data"]}, "logloss"
    first = study.complete(job)
    rows = patients(30, 10)
    write_csv(study.table("site-1", "val"), **{key: values[::-1] for key, values in rows.items()})
    reordered = study.go_on(first.id, {"server.controllers.0.rounds": 4})
    assert reordered.warnings == []

    # As many rows as before, so only the site can tell.
    write_csv(study.table("site-1", "val"), **patients(30, 20, noise=100))
    clone = study.go_on(reordered.id, {"server.controllers.0.rounds": 6})
    assert clone.warnings == ['site-1 has other rows in its split "val" than in earlier rounds']
    losses = [
        log_loss(bench.predict(clone.folder, file, "--best", "val"), [row["sick"] for row in read_csv(file)])
        for file in (study.table(site, "val") for site in study.sites)
    ]
    assert clone.summary["best"]["val"]["metrics"][metric] == pytest.approx(np.mean(losses), rel=1e-4)
    assert kind != "trees" or "train" in clone.summary["best"]["val"]["other_splits"]
    assert {row["round"] for row in read_csv(clone.folder / "history/val.csv")} == set("123456")
    digests = json.loads((study.workspace("site-1") / "jobs" / clone.id / "splits/site-1.json").read_text())["digests"]
    received = b"".join(file.read_bytes() for file in study.workspace("server").rglob("*") if file.is_file())
    assert digests["d"]["val"].split()[1].encode() not in received


def test_the_sites_that_score_a_split_are_drawn_once(bench):
    for number in range(6):
        bench.site(f"site-{number}", train=patients(20, number), val=patients(10, number))
    ended = bench.simulate(classifier_job({"rounds": 8, "evaluate": {"val": {"sites": 2}}}))
    assert len({row["site"] for row in read_csv(ended.folder / "history/val.csv")} - {"(pooled)"}) == 2


@pytest.mark.parametrize(
    ("controller", "flags"),
    [
        ({}, []),
        ({"secure_aggregation": {"threshold": 2}}, []),
        ({}, ["--edges", 1]),
        ({"edge_rounds": 1}, ["--edges", 2]),
        ({"aggregator": {"type": "alpha_fed"}}, []),
    ],
)
def test_a_site_weighs_as_much_as_its_rows_weights(bench, controller, flags):
    for name, y, weight in [("site-1", 10, 0.09), ("site-2", 0, 0.01)]:
        bench.site(
            name, {"label": "y", "weight": "w"}, train={"a": [0] * 8, "b": [0] * 8, "y": [y] * 8, "w": [weight] * 8}
        )
    # At this rate, one step takes the bias to the site's own y.
    ended = bench.simulate(linear_job(controller, {"optimizer": {"type": "sgd", "lr": 0.5}}, sites=2), *flags)
    assert ended.model()["0.bias"][0] == pytest.approx(9, abs=1e-4)


@pytest.mark.parametrize("rule", [{"type": "median", "f": 1}, {"type": "median"}, {"type": "trimmed_mean", "f": 1}])
def test_under_a_robust_rule_one_wild_cell_spoils_neither_the_scaling_nor_the_best_model(bench, rule):
    def run(wild):
        for number in range(5):
            splits = {"train": patients(60, number), "val": patients(40, 10 + number)}
            if number == 0 and wild:
                splits[wild]["a"][0], splits[wild]["sick"][0] = 1e9, "no"
            bench.site(f"site-{number}", **splits, test=patients(100, 20 + number))
        controller = {"rounds": 10, "aggregator": rule, "evaluate": {"val": {}, "test": {}}, "early_stopping": {}}
        return bench.simulate(classifier_job(controller, sites={"min": 5}))

    clean = run(None)
    assert clean.warnings == []
    for split in ["train", "val"]:
        ended = run(split)
        assert ended.summary["rounds"] == ended.summary["best"]["val"]["round"] == clean.summary["rounds"] == 10
        assert ended.summary["metrics"]["test"]["accuracy"] > clean.summary["metrics"]["test"]["accuracy"] - 0.03
        assert any("discounts site-0" in warning for warning in ended.warnings) == (split == "train")


def test_a_site_whose_entry_has_a_slip_that_only_its_rows_show_is_named(bench):
    for number in range(3):
        rows = patients(60, number)
        rows["a"][:3] = -999
        entry = [{"na": [-99]}, {"na": [-999], "test": "train.csv"}, {"na": [-999]}][number]
        bench.site(f"site-{number}", entry, train=rows, test=patients(20, 9))
    far, same = sorted(bench.simulate(classifier_job({"evaluate": {"test": {}}})).warnings, reverse=True)
    assert 'column "a" has values at site-0 that are far beyond' in far
    assert same.startswith('site-1 has the same files for "train" and "test"')
