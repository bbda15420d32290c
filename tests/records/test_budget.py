"""A budget for one record, at real sites."""

import json
import os
import re
import signal

import dp_accounting
import pytest
from federation import wait_until
from rig import children_of
from study import NOISE, Study, linear_job, script_job

PRIVATE = {"steps": 2, "batch_size": 20, "dp_sgd": {"clip": 1, "noise_multiplier": 4}}


def budget(epsilon, unit="record", **more):
    return {"privacy_budget": {"d": {"epsilon": epsilon, "unit": unit}}, **more}


@pytest.fixture
def study(program, tmp_path):
    with Study(program, tmp_path) as started:
        yield started


def ledger_of(study):
    return json.loads((study.workspace("site-1") / "privacy/site-1/ledger.json").read_text())


def spent_by(ended):
    return json.loads((ended.folder / "privacy.json").read_text())["sites"]["site-1"]


def classifying_job(trainer, **controller):
    """Its scores have noise."""
    job = linear_job({"evaluate": {"test": {}}, **controller}, trainer, model={"type": "torch.mlp", "layers": [2, 2]})
    job["data"]["problem"] = "classification"
    job["site"]["executors"][1] = {**job["site"]["executors"][1], "record_noise": {"epsilon": 1}}
    return job


def epsilon_of(steps, rate=0.1, multiplier=4):
    event = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(multiplier))
    return dp_accounting.rdp.RdpAccountant().compose(event, steps).get_epsilon(1e-5)


def test_a_budget_stops_the_job_that_would_pass_it_through_kills_and_clones(study):
    allowed = 400
    study.set_policy(budget(epsilon_of(2 * allowed + 1)))
    first = study.complete(linear_job({"rounds": 10}, PRIVATE))
    job = study.admin("job", "clone", first.id, "--more-rounds", 1000, who="lead")

    def kill_worker():
        os.kill(children_of(study.processes["site-1"])[0], signal.SIGKILL)

    for trouble in [kill_worker, lambda: study.restart("site-1"), lambda: study.restart("server")]:
        so_far = len(study.results(job))
        wait_until(lambda so_far=so_far: len(study.results(job)) > so_far + 2)
        assert study.status(job)["state"] == "running"
        trouble()
    ended = study.finish(job)
    assert ended.state == "failed" and "would be exceeded" in ended.reason
    assert ledger_of(study)["datasets"]["d"]["records"] == [{"rate": 0.1, "multiplier": 4, "steps": 2 * allowed}]
    different = {line["sha256"] for name in [first.id, job] for line in study.results(name)}
    assert allowed - 3 <= len(different) <= allowed
    assert spent_by(ended)["datasets"]["d"]["epsilon"] == pytest.approx(epsilon_of(2 * allowed), rel=1e-4)
    again = study.complete(linear_job(trainer=PRIVATE))
    assert "would be exceeded" in again.reason and not study.results(again.id)


def test_all_that_has_no_noise_stays_at_the_site_and_everyone_is_told_the_cost(study, muster):
    study.set_policy(budget(3, share_logs=True), weight="ward")
    trainer = {**PRIVATE, "steps": 60, "dp_sgd": {"clip": 1, "epsilon": 3}}
    job = linear_job({"rounds": 3, "evaluate": {"test": {}}}, trainer)
    checked = study.admin("site", "check", "--job", study.job_folder(job), who="site-1")
    assert "in 180 steps that each take 10% of the records" in checked and re.search(
        "record epsilon (2.99|3 )", checked
    )
    assert "noise that hides each record" in checked and "does not cover metrics without noise" in checked

    ended = study.complete(job)
    assert ended.state == "completed" and "keeps metrics without noise" in str(ended.warnings)
    assert not any(ended.summary["metrics"].values()) and "loss" not in (ended.folder / "rounds.jsonl").read_text()
    for line in study.results(ended.id):
        assert line["task"] == "train" and not [key for key in line if key.startswith(("metrics", "weight"))]
    assert not [line for line in study.audit("site-1") if "points" in line or "lines" in line]
    record = spent_by(ended)["record"]
    assert 2.99 < record["epsilon"] <= 3 and record["covers_all"]
    assert "at most 20 times as likely" in record["meaning"]
    assert record["meaning"] in study.admin("site", "audit", who="site-1")
    assert "for one record" in study.admin("job", "status", ended.id)
    muster("report", ended.folder, "--out", study.folder / "report.html")
    assert record["meaning"] in (study.folder / "report.html").read_text()
    refused = study.run("site-1", "site", "check", "--job", study.job_folder(job))
    assert refused.returncode != 0 and "would leave it before its end" in refused.stdout


def test_what_a_budget_cannot_cover_is_refused_before_anything_leaves(study):
    scaled = linear_job(trainer=PRIVATE)
    del scaled["data"]["statistics"]
    for policy, job, cause in [
        (budget(9), linear_job(), 'the option "dp_sgd"'),
        (budget(9), linear_job(trainer={"dp_sgd": {"clip": 1, "noise_multiplier": 0}}), "updates without noise"),
        (budget(9), scaled, "record_noise"),
        (budget(9, "site"), linear_job(trainer=PRIVATE), "not the whole site"),
        (budget(5), linear_job(filters=[NOISE]), "one costs 9.997"),
    ]:
        study.set_policy(policy)
        ended = study.complete(job)
        assert cause in ended.reason and not study.results(ended.id)


def test_noise_for_the_whole_site_counts_twice_and_its_raw_state_never_reaches_dp_sgd(study):
    study.set_policy(budget(50))
    moments = {"keep_optimizer": True, "optimizer": {"lr": 0.1, "momentum": 0.9}}
    first = study.complete(linear_job(trainer=moments, filters=[NOISE]))
    assert spent_by(first)["record"]["epsilon"] == pytest.approx(9.997, abs=1e-3)
    assert ledger_of(study)["format"] == 1
    private = {"site.executors.0.dp_sgd": {"clip": 1e-6, "noise_multiplier": 4}, "site.task_result_filters": []}
    second = study.go_on(first.id, {"server.controllers.0.rounds": 3, **private})
    assert str(second.warnings).count("has dropped state") == 1
    assert abs(second.model()["0.bias"] - first.model()["0.bias"]) < 1e-4


def test_a_jobs_epsilon_is_that_of_its_model(study, muster):
    study.set_policy({}, label="sick")
    first = study.complete(classifying_job(PRIVATE))
    clone = study.finish(study.admin("job", "clone", first.id, "--more-rounds", 1, who="lead"))
    assert spent_by(clone)["record"]["epsilon"] == spent_by(clone)["datasets"]["d"]["epsilon"]
    assert spent_by(clone)["record"]["epsilon"] > spent_by(first)["record"]["epsilon"]

    bare = study.complete(classifying_job({}))
    assert spent_by(bare)["record"]["epsilon"] is None and "nothing" in spent_by(bare)["record"]["meaning"]
    assert "none to its updates" in study.admin("job", "status", bare.id)
    muster("report", bare.folder, "--out", study.folder / "report.html")
    assert "the model is not differentially private" in (study.folder / "report.html").read_text()
    assert "chain of" in study.admin("site", "audit", who="site-1")


def test_site_check_foresees_the_cost_of_every_evaluation(study):
    study.set_policy(budget(9), label="sick")
    job = classifying_job(PRIVATE, rounds=7, evaluate={"train": {"every": 3}, "test": {}})
    checked = study.admin("site", "check", "--job", study.job_folder(job), who="site-1")
    ended = study.complete(job)
    assert "200 records in 200 rows" in checked and "10 times" in checked
    assert f"to epsilon {spent_by(ended)['record']['epsilon']:.4g} of 9" in checked
    assert ended.warnings == [] and ended.summary["best"].keys() == {"train", "test"}


def test_a_baseline_is_charged_too(study):
    job = linear_job({"rounds": 2, "evaluate": {"test": {}}, "baselines": ["local"]}, PRIVATE)
    assert study.complete(job).state == "completed"
    assert ledger_of(study)["datasets"]["d"]["records"][0]["steps"] == 8


OPACUS = f"""
import sys
sys.path += {os.environ["MUSTER_PRIVACY_PEERS"].split(":")}
import opacus, torch
import muster.client as flare
import muster.client.opacus

flare.init()
torch.manual_seed(0)
network = torch.nn.Linear(4, 1, bias=False)
rows = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(200, 4)), 20)
engine = opacus.PrivacyEngine(accountant="rdp")
private, optimizer, rows = engine.make_private(
    module=network, optimizer=torch.optim.SGD(network.parameters(), 0.1), data_loader=rows,
    noise_multiplier=4, max_grad_norm=1)
muster.client.opacus.patch(optimizer, rows)
while task := flare.receive():
    for (x,) in rows:
        optimizer.zero_grad()
        private(x).mean().backward()
        optimizer.step()
    flare.log("loss", 0.123)
    print("the engine has", engine.get_epsilon(1e-5))
    flare.send(flare.FLModel(params={{name: network.weight[0] for name in task.params}}, metrics={{"loss": 0.123}},
                             meta={{"mean": 0.123}}))
"""


def test_a_script_reports_its_engines_steps_and_is_stopped_by_the_budget(study):
    study.set_policy(budget(epsilon_of(45), job_code="allow"))
    job = script_job(controller={"rounds": 3})
    job["site"]["executors"][0]["dataset"] = "d"
    files = {"scripts/train.py": OPACUS}
    checked = study.admin("site", "check", "--job", study.job_folder(job, files), who="site-1")
    assert "it trusts the code that it approves" in checked
    first = study.complete(job, files)
    assert first.state == "completed", first.reason
    engines = float(study.log("site-1").split("the engine has")[-1].split()[0])
    assert spent_by(first)["record"]["epsilon"] == pytest.approx(engines, rel=1e-3)
    assert not [line for line in study.audit("site-1") if "points" in line or 0.123 in line.values()]

    second = study.complete(job, files)
    assert "would be exceeded" in second.reason and len(study.results(second.id)) == 1
    assert study.results(second.id)[0]["sha256"] != study.results(first.id)[0]["sha256"], "the seed fixes the noise"
    silent = study.complete(job, {"scripts/train.py": OPACUS.replace("muster.client.opacus.patch", "print")})
    assert "no noise was reported" in silent.reason and not study.results(silent.id)
