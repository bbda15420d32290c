"""Signals, streams, limits and slips, as any Unix program takes them."""

import calendar
import json
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from federation import wait_until
from rig import job
from safetensors.numpy import load_file


@pytest.mark.parametrize("party", ["server", "edge", "site-1"])
def test_logs_can_be_renamed_away_and_each_exit_says_why(rig, party):
    federation = rig(edge=True).start_all()
    workspace, log = federation.workspace(party), party.split("-")[0] + ".log"
    for name in ["audit.jsonl", log]:
        (workspace / name).rename(workspace / f"{name}.1")
    federation.processes[party].send_signal(signal.SIGHUP)
    wait_until((workspace / log).exists)
    name = federation.submit(job())
    federation.result(name)
    assert party == "edge" or any(line.get("job") == name for line in federation.audit(party))
    assert federation.stop(party, signal.SIGTERM) == 0
    assert "stopping on SIGTERM" in (workspace / log).read_text() and name not in (workspace / f"{log}.1").read_text()


def test_a_services_log_rotates(rig):
    federation = rig()
    log = federation.workspace("server") / "server.log"
    log.parent.mkdir()
    log.write_bytes(b"\n" * 2**24)
    federation.start("server")
    assert log.stat().st_size < 10_000 and log.with_name("server.1.log").stat().st_size == 2**24


def test_a_site_runs_with_sigchld_ignored_and_its_streams_closed(rig):
    def neglect():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.closerange(0, 3)

    federation = rig()
    federation.start("site-1", preexec_fn=neglect)
    for _ in range(2):
        federation.result(federation.start_all().submit(job()))
    assert len(federation.audit("site-1")) >= 8


def test_a_command_ends_when_its_reader_does_and_fails_when_its_output_is_lost(rig):
    federation = rig().start_all()
    folder = federation.job_folder(job(rounds=100_000, delay=20))
    environment = {**os.environ, "MUSTER_KIT": str(federation.kit("lead")), "M": str(federation.program)}

    def shell(line):
        command = ["bash", "-o", "pipefail", "-c", line]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=30)

    submitted = shell(f"$M job submit {folder} --wait 2>&1 | head -1")
    watched = shell(f"$M job watch {submitted.stdout.strip()} | head -2")
    assert (submitted.returncode, watched.returncode, watched.stderr) == (141, 141, "")
    full = shell("$M job list > /dev/full")
    assert full.returncode == 1 and "error" in full.stderr


def test_logs_are_in_utc_cores_are_those_allowed_and_a_locale_loses_no_path(rig):
    federation = rig()
    (federation.kit("site-1") / "Übersicht.txt").write_text("2")
    datasets = {"d": {"format": "files", "table": "Übersicht.txt"}}
    federation.configure("site-1", python=sys.executable, policy={"job_code": "allow"}, datasets=datasets)
    # With this, Python takes the C locale's ASCII at its word, as it does ISO-8859-1.
    environment = {**os.environ, "TZ": "JST-9", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    federation.start("site-1", wrapper=["taskset", "-c", str(min(os.sched_getaffinity(0)))], env=environment)
    script = """import muster.client as flare
flare.init()
while flare.is_running():
    model = flare.receive()
    open(flare.dataset()["table"]).close()
    flare.send(flare.FLModel(params=model.params))
"""
    spec = job(rounds=1, controller={"max_failed_rounds": 1})
    spec["site"]["executors"] = [{"tasks": "train", "type": "python", "script": "scripts/train.py", "dataset": "d"}]
    federation.result(federation.start_all().submit(spec, {"scripts/train.py": script}))
    assert json.loads(federation.admin("site", "list", "--json"))[0]["devices"] == ["cpu x1"]
    stamp = federation.log("site-1")[:24]
    assert abs(calendar.timegm(time.strptime(stamp, "%Y-%m-%d %H:%M:%S.%fZ")) - time.time()) < 3600


def test_slips_get_their_cause(rig):
    federation = rig().start_all()
    folder = federation.job_folder(job())

    def error(*arguments, megabytes=None):
        limit = megabytes and (lambda: resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2))
        ran = federation.muster(*arguments, check=False, preexec_fn=limit)
        assert ran.returncode != 0
        return ran.stderr

    assert "cannot begin with a comma" in error("job", "check", folder, "--set", "seed=,")
    trees = "server.controllers.0={type: boosting, rounds: 1, params: {num_round: 5}}"
    assert "set the controller's rounds" in error("job", "check", folder, "--set", trees, "--set", "model=null")
    huge = ["--sites", 1, "--out", federation.folder / "out", "--set", "model.values=1e9"]
    assert "not enough memory" in error("simulate", folder, *huge, megabytes=1000)
    assert "has ever connected" in error("cert", "revoke", "nobody", "--kit", federation.kit("project_admin"))
    assert "may not use `muster job submit`" in error("job", "submit", folder, "--kit", federation.kit("member"))
    (folder / "job.yml").write_text("[" * 4_000_000)
    assert "nested more than" in error("job", "check", folder, megabytes=100)


def test_a_sites_health_is_its_contact_with_the_server(rig):
    federation = rig()
    federation.start("site-1")
    wait_until(lambda: "never been in touch" in federation.run("site", "health", who="site-1").stderr)
    federation.start_all()
    wait_until(lambda: federation.run("site", "health", who="site-1").returncode == 0)
    federation.stop("server")
    os.utime(federation.workspace("site-1") / "contact", (time.time() - 40,) * 2)
    time.sleep(0.5)
    assert "was last in order 4" in federation.run("site", "health", who="site-1").stderr


def test_a_model_of_40000_tensors_can_be_sparsified(rig):
    federation = rig()
    spec = job(rounds=1, compression={"results": {"type": "sparsify", "keep": 1, "bits": 8}})
    spec["model"]["tensors"] = 40_000
    federation.muster("simulate", federation.job_folder(spec), "--sites", 1, "--out", federation.folder / "out")
    tensors = load_file(federation.folder / "out/model.safetensors")
    assert np.allclose(np.stack(list(tensors.values())), np.full((40_000, 4), 0.1))
