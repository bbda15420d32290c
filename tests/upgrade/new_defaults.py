"""Jobs of release 1 that today's defaults would change in mid-run."""

import dataclasses
import json
import random

from deployment import Deployment, run

ENDLESS = 1_000_000
TABLE = {"format": "csv", "label": "y", "train": "rows.csv"}
DATASETS = {"plain": TABLE, "held": {**TABLE, "holdout": {"val": 0.2}}, "weighted": {**TABLE, "weight": "w"}}


def network(dataset, controller=None, filters=()):
    return {
        "data": {"problem": "regression", "columns": ["a"]},
        "model": {"type": "torch.mlp", "layers": [1, 1]},
        "server": {"controllers": [{"type": "fedavg", "rounds": ENDLESS, **(controller or {})}]},
        "site": {
            "executors": [{"tasks": "train", "type": "torch.trainer", "dataset": dataset}],
            "task_result_filters": filters,
        },
    }


TREES = {
    "server": {"controllers": [{"type": "boosting", "rounds": ENDLESS}]},
    "site": {"executors": [{"tasks": "boost.*", "type": "boosting", "dataset": "plain"}]},
}
# Each with the reason for its pause. Only site-2 has a holdout or weights, so that a quorum could hide them.
JOBS = {
    "holdout": (network("held", {"quorum": 1, "grace": "1m"}), "has a holdout"),
    "weights": (network("weighted"), "has weights"),
    "misspelt": (network("plain", filters=[{"type": "clip", "norm": 1, "sites": "site2"}]), 'did you mean "site-2"'),
    "ids": (TREES, "looks like record numbers"),
    "key": (network("plain"), "holds a private key"),
    "floor": (network("plain"), "policy.min_count"),
}


def write_kits(folder, released):
    project = {
        "name": "study",
        "servers": [{"name": "server", "hosts": ["127.0.0.1"], "port": 1}],
        "sites": [{"name": "site-1"}, {"name": "site-2"}],
        "admins": [{"name": "admin"}],
    }
    (folder / "project.yml").write_text(json.dumps(project))
    run(released.program, "provision", folder / "project.yml", "--out", folder / "kits")
    for site, datasets in [("site-1", dict.fromkeys(DATASETS, TABLE)), ("site-2", DATASETS)]:
        (folder / "kits" / site / "site.yml").write_text(json.dumps({"datasets": datasets}))
        rows = (f"{7000 + row},{random.Random(row).random():.3f},{1 + row % 3},{row % 5}\n" for row in range(60))
        (folder / "kits" / site / "rows.csv").write_text("mrn,a,w,y\n" + "".join(rows))


def check_that_they_are_paused(folder, released, current):
    released, current = (dataclasses.replace(one, plugins=None) for one in (released, current))
    write_kits(folder, released)
    ids = {}
    with Deployment(folder, released) as old:
        old.start("server", "site-1", "site-2")
        for name, (job, _) in JOBS.items():
            (folder / name).mkdir()
            (folder / name / "job.yml").write_text(json.dumps({"name": name, "sites": {"min": 2}, **job}))
            if name == "key":
                (folder / name / "key.pem").write_text((folder / "kits/admin/key.pem").read_text())
            flags = (
                ["--set", "site.executors.0.steps=1", "--set", "site.executors.0.batch_size=2"]
                if name == "floor"
                else []
            )
            ids[name] = old.submit(folder / name, *flags)
            old.await_status(ids[name], lambda status: status["round"] >= 2, f"{name} has begun")
            old.admin("job", "pause", ids[name])
        old.stop("site-1", "site-2", "server")

    with Deployment(folder, current) as new:
        new.start("server", "site-1", "site-2")

        def clone(name, *flags):
            rounds = f"server.controllers.0.rounds={new.status(ids[name])['round'] + 1}"
            job = new.admin("job", "clone", ids[name], "--set", rounds, *flags).stdout.strip()
            return new.await_status(job, lambda status: status["state"] in ("completed", "failed"), "the clone ends")

        for name, (_, reason) in JOBS.items():
            before = new.status(ids[name])["round"]
            new.admin("job", "resume", ids[name])
            paused = new.await_status(ids[name], lambda status: status["state"] == "paused", f"{name} is paused")
            assert reason in paused["reason"] and paused["round"] == before, name
        last = ["--from-round", "last"]
        assert "has a holdout" in clone("holdout", *last, "--set", "server.controllers.0.quorum=all")["reason"]
        assert clone("holdout")["state"] == "completed"
        for name, flags in [
            ("weights", []),
            ("key", []),
            ("misspelt", ["--set", "site.task_result_filters.0.sites=site-2"]),
        ]:
            assert clone(name, *last, *flags)["state"] == "completed", name


def check_that_a_sweep_goes_on_with_the_same_data(folder, released, current):
    (folder / "sites/site-1").mkdir(parents=True)
    (folder / "job").mkdir()
    (folder / "job/job.yml").write_text(json.dumps({"name": "swept", **network("plain", {"rounds": 1})}))
    (folder / "sites/site-1/site.yml").write_text(json.dumps({"datasets": {"plain": TABLE}}))
    rows = folder / "sites/site-1/rows.csv"
    rows.write_text("a,y\n" + "".join(f"{row},{row}\n" for row in range(9)))
    (folder / "sweep.yml").write_text("{job: job, sites: sites, metric: train.loss}")
    for out in ("same", "changed"):
        run(released.program, "sweep", folder / "sweep.yml", "--out", folder / out)
    run(current.program, "sweep", folder / "sweep.yml", "--out", folder / "same", "--set", "repetitions=2")
    assert len(list(folder.glob("same/runs/*/*/summary.json"))) == 2
    rows.write_text(rows.read_text() + "9,9\n")
    assert (
        "have changed"
        in run(current.program, "sweep", folder / "sweep.yml", "--out", folder / "changed", check=False).stderr
    )
