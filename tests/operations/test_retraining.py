"""Jobs that start from an earlier job's model, and errors that a script can read."""

import csv
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

from federation import wait_until
from rig import job
from safetensors.numpy import load, load_file
from tables import classifier_job, patients, write_csv


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def first_loss(folder):
    return json.loads((folder / "rounds.jsonl").read_text().splitlines()[0])["metrics"]["val"]["loss"]


def test_three_nights_of_the_example_leave_a_line_of_models_each_scored_on_its_own_rows(rig, program):
    federation, share = rig(3), program.parents[1] / "share/muster"
    folder, results = federation.folder / "fraud", federation.folder / "results"
    federation.muster("job", "new", folder, "--from", "fraud")

    def new_rows(day):
        make = [sys.executable, share / "example-data/make_payments.py", federation.folder / "kits", "--day", str(day)]
        subprocess.run(make, check=True)

    for site in federation.sites:
        (federation.kit(site) / "site.yml").unlink()
    new_rows(1)
    for site in federation.sites:
        shutil.copy(folder / "plugins/fraud.so", federation.kit(site))
        with open(federation.kit(site) / "site.yml", "a") as file:
            file.write("plugins: [fraud.so]\n")
    shutil.rmtree(folder / "plugins")
    federation.start_all()
    environment = {
        **os.environ,
        "MUSTER_KIT": str(federation.kit("lead")),
        "PATH": f"{program.parent}:{os.environ['PATH']}",
    }
    nights = []
    for day in (1, 2, 3):
        new_rows(day)
        subprocess.run(["sh", folder / "nightly.sh", results], env=environment, check=True, timeout=120)
        nights.append(results / (results / "latest").read_text().strip())
        # Each site's check reads tonight's file, and says how many of its rows are for validation.
        rows = 0
        for site in federation.sites:
            checks = json.loads(federation.admin("site", "check", "--json", "--job", folder, who=site))["checks"]
            (table,) = [check["table"] for check in checks if "table" in check]
            rows += int(next(row[1] for row in table if row[0] == "val"))
        with open(nights[-1] / "best/val.csv") as file:
            assert sum(float(row["support"]) for row in csv.DictReader(file)) == rows
        print(f"night {day}: {rows} rows,", summary_of(nights[-1])["best"]["val"]["metrics"]["auc"])
    assert "parent" not in summary_of(nights[0])
    for before, after in zip(nights, nights[1:], strict=False):
        first_model = hashlib.sha256((before / "best/val.safetensors").read_bytes()).hexdigest()
        best = summary_of(before)["best"]["val"]
        assert summary_of(after)["parent"] == {
            "job": before.name,
            "round": best["round"],
            "best": "val",
            "first_model": first_model,
        }
        (line,) = [
            line for line in federation.audit("server") if line["action"] == "job/submit" and line["job"] == after.name
        ]
        assert (line["parent"], line["first_model"]) == (before.name, first_model)
        assert [
            line["parent"] for line in federation.audit("site-1") if line.get("job") == after.name and "parent" in line
        ] == [before.name]
        assert first_loss(after) < 0.9 * first_loss(nights[0])
    assert summary_of(nights[2])["best"]["val"]["metrics"]["auc"] > 0.8


def starting_from(parent, spec, **weights):
    return {**spec, "model": {**spec["model"], "weights": {"from_job": parent, **weights}}}


def test_only_one_who_may_download_a_job_starts_from_it_and_the_parent_can_then_go(rig):
    federation = rig().start_all()
    parent = federation.submit(job(rounds=3, values=100_000))
    whole = federation.model(federation.submit(job(rounds=5, values=100_000)))
    spec = starting_from(parent, job(rounds=2, values=100_000))

    def refusal(spec, who="project_admin"):
        return federation.run("job", "submit", federation.job_folder(spec), who=who).stderr

    assert f"lead may not download job {parent}" in refusal(spec, "lead")
    assert 'has no best model for the split "val"' in refusal(starting_from(parent, job(), best="val"))
    assert "this server has no job" in refusal(starting_from("0" * 12, job()))
    assert 'did you mean "from_job"' in refusal({**spec, "model": {**spec["model"], "weights": {"from_jb": parent}}})
    other = federation.until(
        federation.submit(starting_from(parent, job())), lambda status: status["state"] == "failed"
    )
    assert f"the weights of job {parent} do not fit" in other["reason"] and other["round"] == 0

    federation.stop("site-1")
    wait_until(lambda: federation.run("site", "disable", "site-1").returncode == 0)
    name = federation.submit(spec)
    federation.admin("job", "delete", parent)
    federation.admin("site", "enable", "site-1")
    federation.stop("server")
    assert federation.start_all().model(name) == whole


def test_a_network_goes_on_with_the_scaling_that_it_was_trained_with(rig):
    federation = rig()
    write_csv(federation.kit("site-1") / "rows.csv", **patients(60))
    dataset = {"format": "csv", "label": "sick", "train": "rows.csv", "holdout": {"val": 0.3}}
    federation.configure("site-1", datasets={"d": dataset})
    spec = classifier_job({"rounds": 2, "evaluate": {"val": {}}})
    parent = federation.start_all().submit(spec)
    before = federation.result(parent)
    write_csv(federation.kit("site-1") / "rows.csv", **patients(80, 5))
    spec["site"]["executors"][0]["optimizer"] = {"lr": 1e-30}
    after = federation.result(federation.submit(starting_from(parent, spec)))
    assert (
        load_file(after / "model.safetensors")["0.weight"].tolist()
        == load_file(before / "model.safetensors")["0.weight"].tolist()
    )
    assert (after / "inference.json").read_text() == (before / "inference.json").read_text()
    spec["data"]["classes"].reverse()
    assert (
        "another data.classes"
        in federation.run("job", "submit", federation.job_folder(starting_from(parent, spec))).stderr
    )


def test_more_rounds_go_to_the_controller_that_trains_wherever_it_has_stopped(rig):
    federation = rig()
    write_csv(federation.kit("site-1") / "rows.csv", **patients(60))
    federation.configure(
        "site-1",
        datasets={"d": {"format": "csv", "label": "sick", "train": "rows.csv", "holdout": {"val": 0.3, "test": 0.3}}},
    )
    first = federation.start_all().submit(job(rounds=3))
    model = federation.model(first)
    clone = federation.admin("job", "clone", first, "--more-rounds", 2)
    assert federation.model(clone) == federation.model(federation.submit(job(rounds=5)))
    assert summary_of(federation.result(clone))["parent"] == {
        "job": first,
        "round": 3,
        "first_model": hashlib.sha256(model).hexdigest(),
    }
    back = federation.admin("job", "clone", first, "--from-round", 2, "--more-rounds", 1)
    assert load(federation.model(back))["t0"].tolist() == load(model)["t0"].tolist()

    stopping = {"rounds": 50, "evaluate": {"val": {}}, "early_stopping": {"patience": 1, "min_delta": 9}}
    spec = classifier_job(stopping)
    spec["server"]["controllers"].append({"type": "cross_site_eval", "model_task": "train"})
    stopped = federation.submit(spec)
    rounds = [(one["controller"], one["round"]) for one in federation.attempts(stopped)]
    assert rounds == [(0, 1), (0, 2), (1, 1)]
    more = federation.attempts(federation.admin("job", "clone", stopped, "--more-rounds", 1))
    assert [(one["controller"], one["round"]) for one in more] == [(0, 1), (0, 2), (0, 3), (1, 1)]


def commands_of(federation, words=()):
    text = federation.muster(*words, "--help").stdout
    names = re.findall(r"^  ([a-z][\w-]*) ", text.partition("SUBCOMMANDS:")[2], re.M)
    return [command for name in names for command in commands_of(federation, (*words, name))] or [words]


def test_with_json_each_command_gives_its_error_as_json(rig):
    federation = rig().start_all()
    commands = commands_of(federation)
    assert len(commands) > 40
    for words in commands:
        ran = federation.muster(*words, "--json", "--no-such-flag", check=False)
        assert json.loads(ran.stdout)["exit_status"] == ran.returncode == 2, words
    folder = federation.folder
    for words in [
        ("job", "status", "0" * 12, "--kit", federation.kit("lead")),
        ("job", "new", folder, "--from", "hello"),
        ("provision", "absent.yml", "--out", folder / "x"),
    ]:
        ran = federation.muster(*words, "--json", check=False)
        error = json.loads(ran.stdout)
        assert f"error: {error['error']}" in ran.stderr and error["exit_status"] == ran.returncode != 0
    assert json.loads(federation.muster("job", "new", folder / "new", "--from", "hello", "--json").stdout) == {
        "ok": True
    }

    failing = job(controller={"max_failed_rounds": 1})
    failing["site"]["task_result_filters"] = [{"type": "exclude", "tensors": "absent"}]
    status = json.loads(federation.run("job", "submit", federation.job_folder(failing), "--wait", "--json").stdout)
    assert status["state"] == "failed" and "absent" in status["error"]
    assert (
        "absent" in json.loads(federation.run("job", "watch", status["id"], "--json").stdout.splitlines()[-1])["error"]
    )
    federation.stop("server")
    checked = json.loads(federation.run("site", "check", "--json", who="site-1").stdout)
    assert [check["check"] for check in checked["checks"] if not check["ok"]] == [
        "connection"
    ] and "connection" in checked["error"]
