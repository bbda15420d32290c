"""A disk that is full, or is not the one that it was, costs time and nothing else."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid

import pytest
from federation import wait_until
from rig import job

LARGE = 400_000  # values, so that a model is a file of its own and a result lies in the spool


@pytest.mark.parametrize("party", ["site-1", "server", "edge"])
def test_a_job_outlasts_a_full_disk_and_its_status_names_the_party(rig, party):
    federation = rig(edge=party == "edge")
    # A site that sparsifies has five copies of the model in its spool, beside two states and the first job's result.
    federation.mount(federation.workspace(party), 200 if party == "site-1" else 120)
    federation.configure(party, **({"stall_timeout": "3s"} if party != "server" else {}))
    spec = job(rounds=6, delay=150, values=10 * LARGE, controller={"checkpoints": {"keep": 1}})
    # Saved state makes the site write in each round.
    spec["compression"] = {"results": {"type": "sparsify", "keep": 1}} if party == "site-1" else {}
    quiet = federation.start_all().model(federation.submit(spec))
    with federation.full(federation.workspace(party)) if party == "edge" else open(os.devnull):
        name = federation.submit(spec)
        if party == "edge":
            federation.says(name, "at edge, its disk is full")
    if party != "edge":
        federation.at_round(name, 1)
        with federation.full(federation.workspace(party)):
            reason = federation.says(name, "trying")
            assert ("site-1 failed" if party == "site-1" else "the server cannot") in reason
            time.sleep(1)
    assert federation.model(name) == quiet
    assert federation.audit(party)


def test_a_site_whose_disk_is_full_when_a_job_arrives_stays_in_it(rig):
    federation = rig()
    federation.mount(federation.workspace("site-1"), 8)
    federation.configure("site-1", stall_timeout="3s")
    with federation.start_all().full(federation.workspace("site-1")):
        name = federation.submit(job())
        federation.says(name, "at site-1, its disk is full")
        assert "at site-1, its disk is full" in federation.run("site", "list").stderr
    assert len(federation.attempts(name)) == 3


def test_on_a_full_disk_the_server_starts_deletes_and_revokes(rig):
    federation = rig(2)
    workspace = federation.workspace("server")
    federation.mount(workspace, 40)
    name = federation.start_all().submit(job(values=LARGE))
    federation.result(name)
    federation.stop("server")

    def fill():
        subprocess.run(["dd", "if=/dev/zero", f"of={workspace}/{uuid.uuid4()}", "bs=4k"], capture_output=True)
        assert shutil.disk_usage(workspace).free == 0

    fill()
    federation.start("server")
    fill()
    federation.admin("cert", "revoke", "site-2")
    fill()
    federation.admin("job", "delete", name)
    assert not (workspace / "jobs" / name).exists()
    federation.stop("server")
    federation.start("server")
    assert federation.site_states()["site-2"] == "revoked"


def test_nothing_is_committed_while_a_clusters_folder_is_unmounted(rig, postgres, tmp_path):
    federation = rig(store=postgres.store(postgres.create_database(), tmp_path))
    share, real = tmp_path / "blobs", tmp_path / "real"

    def mount():
        subprocess.run(["mount", "--bind", real, share], check=True)
        federation.mounts.append(share)

    share.mkdir(), real.mkdir(), mount()
    spec = job(rounds=8, delay=100, values=LARGE)
    quiet = federation.start_all().model(federation.submit(spec))
    name = federation.submit(spec)
    federation.at_round(name, 2)
    federation.unmount(share)
    assert f"{share} has been deleted, replaced or unmounted" in federation.says(name, "the server cannot go on")
    assert "unmounted" in federation.run("job", "submit", federation.job_folder(spec)).stderr
    mount()
    assert federation.model(name) == quiet


@pytest.mark.parametrize("party", ["server", "site-1"])
def test_nothing_is_acknowledged_into_a_workspace_that_was_swapped(rig, party):
    federation = rig()
    federation.configure("site-1", stall_timeout="3s")
    name = federation.start_all().submit(job(rounds=40, delay=30, controller={"retry_delay": "2s"}))
    federation.at_round(name, 2)
    workspace, away = federation.workspace(party), federation.folder / "away"
    workspace.rename(away)
    workspace.mkdir()
    federation.says(name, f"at {'the server' if party == 'server' else party}, its workspace has been deleted")
    for command in [["submit", federation.job_folder(job())], ["download", name, "--out", federation.folder / "out"]]:
        assert party != "server" or "put it back" in federation.run("job", *command).stderr
    stuck_at = federation.status(name)["round"]
    time.sleep(0.3)
    assert federation.status(name)["round"] == stuck_at
    shutil.rmtree(workspace)
    away.rename(workspace)
    federation.result(name)
    assert sum(line["action"] == "result" for line in federation.audit("site-1")) >= 40


def test_a_result_is_charged_to_the_real_ledger_though_the_workspace_was_swapped_as_it_was_made(rig):
    federation = rig().start_all()
    spec = job(rounds=1, delay=1500, controller={"retry_delay": "1s"})
    spec["site"]["task_result_filters"] = [{"type": "gaussian_dp", "clip": 1, "noise_multiplier": 1}]
    name = federation.submit(spec)
    federation.until(name, lambda status: any(task["fetched"] for task in status["tasks"].values()))
    workspace, away = federation.workspace("site-1"), federation.folder / "away"
    workspace.rename(away)
    federation.says(name, "trying again")
    shutil.rmtree(workspace, ignore_errors=True)
    away.rename(workspace)
    federation.result(name)
    assert json.loads((workspace / "privacy/site-1/ledger.json").read_text())["jobs"][name]["releases"] == 1


def test_a_torn_line_of_the_audit_log_does_not_spoil_the_next(rig):
    federation = rig().start_all()
    file = federation.workspace("server") / "audit.jsonl"
    with open(file, "a") as log:
        log.write('{"format": 1, "ti')
    name = federation.submit(job())
    assert json.loads(file.read_text().split('"ti\n')[1].split("\n")[0])["job"] == name


def test_what_kills_leave_behind_is_gone_after_the_next_start(rig):
    federation = rig().start_all()
    name = federation.submit(job())
    federation.result(name)
    site, server = federation.workspace("site-1"), federation.workspace("server")
    wait_until((site / "jobs" / name / "ended").exists)
    federation.stop("site-1"), federation.stop("server")
    litter = [
        site / "results" / f"muster-{uuid.uuid4().hex}" / "model.safetensors",
        site / "jobs" / name / "state/site-1" / f".part-{uuid.uuid4().hex}",
        server / "jobs/0123456789ab/job/job.yml",
        server / "unsettled/0123456789ab",
    ]
    # A job that the database has, and a folder that Muster has not marked, are no litter.
    kept = [site / "results" / name / "model.safetensors", server / "jobs/ba9876543210/notes", server / "jobs" / name]
    for file in [*litter, kept[1], server / "unsettled" / name]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    federation.start_all()
    assert [file for file in litter if file.exists()] == [] and all(file.exists() for file in kept)


def test_a_site_forgets_ended_jobs_but_not_its_ledger_and_refuses_them_afterwards(rig):
    federation = rig().start_all()
    spec = job(include="table.bin")
    spec["site"]["task_result_filters"] = [{"type": "gaussian_dp", "clip": 1, "noise_multiplier": 1}]
    first = federation.submit(spec, {"table.bin": os.urandom(100_000)})
    site = federation.workspace("site-1")
    wait_until((site / "jobs" / first / "ended").exists)
    paused = federation.submit(job(delay=60_000))
    federation.until(paused, lambda status: any(task["fetched"] for task in status["tasks"].values()))
    federation.admin("job", "pause", paused)
    assert "has not heard that job" in federation.run("site", "forget", paused, who="site-1").stderr
    ledger, lines = (site / "privacy/site-1/ledger.json").read_text(), federation.audit("site-1")

    federation.admin("site", "forget", first, who="site-1")
    assert sum(file.stat().st_size for file in site.rglob("*") if file.is_file()) < 50_000
    clone = federation.admin("job", "clone", first, "--from-round", "last", "--set", "server.controllers.0.rounds=5")
    assert f"has forgotten job {first}" in federation.until(clone, lambda status: status["state"] == "failed")["reason"]

    federation.configure("site-1", keep_ended_jobs="0s")
    federation.result(federation.submit(job()))
    wait_until(lambda: [folder.name for folder in (site / "jobs").iterdir()] == [paused])
    assert list((site / "results").iterdir()) == []
    assert (site / "privacy/site-1/ledger.json").read_text() == ledger
    assert federation.audit("site-1")[: len(lines)] == lines


def test_every_point_of_a_script_arrives(rig):
    federation = rig()
    federation.configure("site-1", python=sys.executable, policy={"job_code": "allow"})
    script = """import muster.client as flare
flare.init()
while flare.is_running():
    model = flare.receive()
    for step in range(100_000):
        flare.log("loss", 1.0, step=step)
    flare.send(flare.FLModel(params=model.params))
"""
    spec = job(rounds=2)
    spec["site"]["executors"] = [{"tasks": "train", "type": "python", "script": "scripts/train.py"}]
    name = federation.start_all().submit(spec, {"scripts/train.py": script})
    wait_until(lambda: (federation.result(name) / "logs/sites/site-1.log").read_text().count("loss = 1") == 200_000)
