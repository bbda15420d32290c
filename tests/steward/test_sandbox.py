"""What a script can reach with `policy.sandbox`, beside what it can reach without."""

import gzip
import json
import os
import socket
import sys

import numpy as np
import pytest
from examples import JOBS
from study import FIRST_ID, Study, shift_job

FRAMEWORKS = os.environ.get("MUSTER_FRAMEWORKS_PYTHON", sys.executable)
CODE = {"job_code": "allow", "share_errors": "full"}
SANDBOX = {**CODE, "sandbox": True}

# It reports 1 for each thing that it can do.
TRIES = """
import json, os, socket, sys
import muster.client as flare

def can(attempt):
    try:
        return float(bool(attempt()))
    except OSError:
        return 0.0

def tries(given):
    reached = {name: can(lambda: open(path).read()) for name, path in given["files"].items()}
    reached["agent"] = can(lambda: os.kill(given["agent"], 0) is None)
    reached["agent_memory"] = can(lambda: open(f"/proc/{given['agent']}/environ").read())
    reached["listener"] = can(lambda: socket.create_connection(("127.0.0.1", given["port"]), 5))
    reached["secret"] = float("DATABASE_PASSWORD" in os.environ)
    reached["change_job"] = can(lambda: open("scripts/train.py", "a"))
    return reached
"""
SCRIPT = f"""{TRIES}
flare.init()
while task := flare.receive():
    table = flare.dataset()["train"]
    metrics = tries(json.loads(sys.argv[1])) | {{"change_dataset": can(lambda: open(table, "a"))}}
    assert "mrn" in open(table).readline()
    open("notes.txt", "a").write("a line")
    flare.save_state(rounds := (flare.load_state() or 0) + 1)
    flare.send(flare.FLModel(params={{"t0": task.params["t0"] * 0 + rounds}}, metrics=metrics))
"""


@pytest.fixture
def study(program, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", "hunter2")
    with Study(program, tmp_path) as started:
        yield started


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def run(study, text, rounds=1, **executor):
    entry = {"tasks": "train", "type": "python", "script": "scripts/train.py", "dataset": "d", **executor}
    return study.complete(shift_job({"rounds": rounds}, [entry]), {"scripts/train.py": text})


def sending(expression, before=""):
    return (
        f"import muster.client as flare\nflare.init()\n{before}\nwhile task := flare.receive():\n"
        f"    flare.send(flare.FLModel(params=task.params, metrics={expression}))"
    )


def metrics_of(ended):
    assert ended.state == "completed", ended.reason
    return ended.summary["metrics"]["train"]


@pytest.mark.parametrize("sandbox", [False, True, "all"])
def test_a_script_reaches_nothing_of_the_site_in_the_sandbox_and_all_without(study, listener, sandbox):
    kit, data = study.folder / "kits/site-1", study.folder / "data"
    data.mkdir()
    for name in ["train.csv", "other.csv", "beside.csv"]:
        (data / name).write_text(study.table().read_text())
    files = {"key": next(kit.glob("*key*")), "settings": kit / "site.yml", "audit": kit / "workspace/audit.jsonl"}
    files["other_dataset"] = data / "other.csv"
    if sandbox != "all":
        files["beside"] = data / "beside.csv"
    datasets = {
        name: {"format": "csv", "train": data / file} for name, file in [("d", "train.csv"), ("e", "other.csv")]
    }
    # The kit and other datasets stay hidden even inside a folder that scripts may read.
    policy = {**CODE, "sandbox": {"read": [study.folder]} if sandbox == "all" else sandbox}
    study.configure("site-1", {"datasets": datasets, "policy": policy, "python": sys.executable})
    given = json.dumps({"files": files, "agent": study.processes["site-1"].pid, "port": listener}, default=str)
    ended = run(study, SCRIPT, rounds=2, args=[given])
    reached = metrics_of(ended)
    assert len(reached) == len(files) + 6 and reached == dict.fromkeys(reached, 0 if sandbox else 1)
    np.testing.assert_array_equal(ended.model()["t0"], 2)


def test_a_script_sees_the_mapped_table_and_not_the_file(study):
    study.set_policy(SANDBOX, columns={"mrn": {"private": True}, "a": {}, "y": {}}, where="ward = 1")
    before = f"import os; text = open(flare.dataset()['train']).read(); raw = os.path.exists({str(study.table())!r})"
    found = f"{{'raw': int(raw), 'rows': text.count(chr(10)) - 1, 'ids': int('{FIRST_ID + 1}' in text)}}"
    assert metrics_of(run(study, sending(found, before))) == {"raw": 0, "rows": 23, "ids": 0}


def test_a_script_gets_the_datasets_that_its_executor_declares(study):
    entry = {"format": "csv", "train": "train.csv"}
    datasets = {"d": entry, "e": {**entry, "train": "test.csv"}}
    study.configure("site-1", {"datasets": datasets, "policy": SANDBOX, "python": sys.executable})
    text = sending("{'lines': len(open(flare.dataset('e')['train']).readlines())}")
    assert 'give that "datasets: [e]"' in run(study, text).reason
    assert metrics_of(run(study, text, datasets=["e"])) == {"lines": 41}


def test_a_datasets_path_may_lead_through_a_folder_that_the_script_cannot_see(study):
    (study.folder / "scans").mkdir()
    (study.folder / "scans/one").touch()
    datasets = {"d": {"format": "files", "train": "../../scans"}}
    study.configure("site-1", {"datasets": datasets, "policy": SANDBOX, "python": sys.executable})
    found = f"{{'scans': len(os.listdir(flare.dataset()['train'])), 'kit': os.path.exists({str(study.table())!r}) + 0}}"
    assert metrics_of(run(study, sending(found, "import os"))) == {"scans": 1, "kit": 0}


def test_the_sites_check_takes_any_table_for_a_script_and_tries_the_sandbox(study):
    study.table().write_text("mrn,sex,y\n" + "".join(f"{row},F,yes\n" for row in range(9)))
    study.set_policy(SANDBOX)
    entry = {"tasks": "train", "type": "python", "script": "scripts/train.py", "dataset": "d"}
    folder = study.job_folder(shift_job(executors=[entry]), {"scripts/train.py": "import numpy"})
    assert "cannot count a script's rows" in study.admin("site", "check", "--job", folder, who="site-1")
    (folder / "scripts/train.py").write_text("import no_such_package")
    assert "no_such_package" in study.run("site-1", "site", "check", "--job", folder).stdout


def test_loader_workers_and_torchrun_work(study):
    study.set_policy(SANDBOX)
    text = """
import torch, torch.distributed as dist, muster.client as flare
dist.init_process_group("gloo")
flare.init()
while task := flare.receive():
    total = sum(batch.sum() for batch in torch.utils.data.DataLoader(torch.arange(10.0), 2, num_workers=2))
    dist.all_reduce(total)
    if dist.get_rank() == 0:
        flare.send(flare.FLModel(params=task.params, metrics={"total": total.item()}))
"""
    assert metrics_of(run(study, text, processes=2)) == {"total": 90}


def test_the_lightning_example_trains_to_the_same_bytes(muster, fashion, tmp_path):
    def first(kind, count):
        header, width = (16, 784) if kind.startswith("images") else (8, 1)
        whole = gzip.decompress((fashion / f"t10k-{kind}-ubyte.gz").read_bytes())
        part = whole[:4] + count.to_bytes(4, "big") + whole[8 : header + count * width]
        (tmp_path / kind).write_bytes(gzip.compress(part, 1))
        return tmp_path / kind

    split = {"images": first("images-idx3", 3000), "labels": first("labels-idx1", 3000)}
    models = []
    for sandbox in [False, True]:
        site = {"python": FRAMEWORKS, "policy": {**CODE, "sandbox": sandbox}}
        site["datasets"] = {"fashion": {"format": "idx", "train": split, "test": split}}
        (tmp_path / "sites/site-1").mkdir(parents=True, exist_ok=True)
        (tmp_path / "sites/site-1/site.yml").write_text(json.dumps(site, default=str))
        out = tmp_path / f"out-{sandbox}"
        muster("simulate", JOBS / "lightning", "--sites", tmp_path / "sites", "--set", "sites.min=1", "--out", out)
        assert json.loads((out / "summary.json").read_text())["metrics"]["test"]["accuracy"] > 0.75
        models.append((out / "model.safetensors").read_bytes())
    assert models[0] == models[1]


@pytest.mark.parametrize(
    "program_text, cause",
    [
        (None, "is not installed"),
        ("#!/bin/sh\necho 'No permission' >&2; exit 1", "namespaces"),
    ],
)
def test_a_site_that_cannot_make_a_sandbox_runs_no_code_and_says_why(study, tmp_path, program_text, cause):
    (tmp_path / "bin").mkdir()
    if program_text:
        (tmp_path / "bin/bwrap").write_text(program_text)
        (tmp_path / "bin/bwrap").chmod(0o755)
    python = ["env", f"PATH={tmp_path / 'bin'}", sys.executable]
    datasets = {"d": {"format": "csv", "train": "train.csv"}}
    study.configure(
        "site-1", {"datasets": datasets, "policy": {"job_code": "allow", "sandbox": True}, "python": python}
    )
    ended = run(study, f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "cannot make one" in ended.reason and cause in ended.reason and not (tmp_path / "ran").exists()
    assert study.complete(shift_job()).state == "completed"


def test_a_site_with_a_sandbox_refuses_a_jobs_plugins(study):
    study.set_policy(SANDBOX)
    folder = study.job_folder(shift_job())
    (folder / "plugins").mkdir()
    (folder / "plugins/notes.txt").write_text("whatever lies here counts")
    ended = study.finish(study.admin("job", "submit", folder))
    assert "would run inside Muster's own process" in ended.reason and not study.results(ended.id)


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_servers_script_has_the_same_option(study, listener, sandbox):
    study.configure("server", {"python": sys.executable, "policy": {"job_code": "allow", "sandbox": sandbox}})
    study.restart("server")
    study.set_policy(CODE)
    files = {
        "key": next((study.folder / "kits/server").glob("*key*")),
        "audit": study.workspace("server") / "audit.jsonl",
    }
    given = {"files": {name: str(path) for name, path in files.items()}, "port": listener}
    given["agent"] = study.processes["server"].pid
    strategy = f"""{TRIES}
def run_round(round):
    round.model = {{"t0": round.broadcast("train", round.model)[0].params["t0"] + sum(tries({given}).values())}}
"""
    job = shift_job() | {"server": {"controllers": [{"type": "python", "script": "scripts/train.py", "rounds": 1}]}}
    ended = study.complete(job, {"scripts/train.py": strategy})
    assert ended.state == "completed", ended.reason
    np.testing.assert_array_equal(ended.model()["t0"], 1 if sandbox else 8)
