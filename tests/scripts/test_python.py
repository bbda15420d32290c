"""Training scripts under the `python` executor."""

import json
import os
import pathlib
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from federation import Federation, wait_until
from rig import children_of
from scripted import SITE, START, running, script

JOBS = pathlib.Path(__file__).parents[2] / "jobs"


def test_a_script_for_nvflare_runs_with_its_imports_changed(run, tmp_path):
    text = (pathlib.Path(__file__).parent / "nvflare_script.py").read_text().replace("nvflare.client", "muster.client")
    controller = {"rounds": 9, "evaluate": {"val": {"best": "accuracy"}}, "early_stopping": {"metric": "accuracy"}}
    summary, model = run(text, model={"from_site": "site-2"}, controller=controller)
    assert summary["rounds"] == 4, summary["reason"]
    assert model["weight"].flatten().tolist() == pytest.approx([4 * (1 + 2 * 2) / 3] * 2)
    assert summary["best"]["val"] == {"round": 1, "metrics": {"accuracy": pytest.approx((0.1 + 2 * 0.2) / 3)}}
    assert "val" in summary["averaged"]
    assert "\n1,(averaged),3," in (tmp_path / "out/history/val.csv").read_text()
    assert "round 2, step 1: loss = -5" in (tmp_path / "out/logs/sites/site-1.log").read_text()


def test_tied_and_bf16_weights_and_counters_keep_their_kind(run, tmp_path):
    (tmp_path / "job").mkdir()
    first = {"0.weight": torch.full((2, 2), 1.5, dtype=torch.bfloat16), "count": torch.tensor(2**60)}
    safetensors.torch.save_file(first, tmp_path / "job/first.safetensors")
    summary, model = run(
        script("""
            import torch
            network = torch.nn.Sequential(*(torch.nn.Linear(2, 2, bias=False) for _ in "ab")).bfloat16()
            network[1].weight = network[0].weight
            while task := flare.receive():
                assert task.params["0.weight"].dtype == torch.bfloat16
                network.load_state_dict(task.params, strict=False)
                network[1].weight.data += 1
                flare.send(flare.FLModel(params={**network.state_dict(), "count": task.params["count"] + 1}))
        """),
        model={"file": "first.safetensors"},
        sites=1,
    )
    assert model, summary["reason"]
    assert torch.equal(model["0.weight"], first["0.weight"] + 2)
    assert model["count"] == 2**60 + 2


def test_numpy_alone_sends_differences_and_keeps_what_it_has_received(run, tmp_path):
    (tmp_path / "job").mkdir()
    first = {"b": torch.tensor([0.25, -3], dtype=torch.bfloat16), "s": torch.tensor(0.5, dtype=torch.bfloat16)}
    first |= {"f": torch.zeros(2, 3), "n": torch.tensor(7), "kept": torch.ones(1), "none": torch.zeros(0, 2)}
    safetensors.torch.save_file(first, tmp_path / "job/first.safetensors")
    summary, model = run(
        script("""
            import sys
            import numpy as np
            assert sys.argv[1:] == ["a b", "$HOME", "007"]
            earlier = []
            while task := flare.receive():
                earlier.append(task.params["f"])
                assert [one[0, 1] for one in earlier] == list(range(len(earlier)))
                assert task.params["b"].dtype == np.float32
                change = {"b": np.ones(2), "s": 1.0, "f": np.arange(6.0).reshape(3, 2).T / 2, "n": 2}
                flare.send(flare.FLModel("DIFF", change, metrics={"odd": float("nan"), "loss": np.float32(2)}))
            assert "torch" not in sys.modules
        """),
        model={"file": "first.safetensors"},
        controller={"rounds": 5},
        executor={"args": ["a b", "$HOME", "007"]},
    )
    assert model, summary["reason"]
    assert model["b"].tolist() == [5.25, 2]
    assert model["f"].tolist() == (2.5 * np.arange(6).reshape(3, 2).T).tolist()
    assert (model["s"], model["n"], model["kept"]) == (5.5, 17, 1)
    assert summary["metrics"]["train"] == {"odd": None, "loss": 2}


def test_filters_compression_and_secure_aggregation_apply_to_a_script(run):
    summary, model = run(
        script("while task := flare.receive():\n    flare.send(flare.FLModel(params={'t0': task.params['t0'] + 8}))"),
        "--set=site.task_result_filters=[{type: gaussian_dp, clip: 2, noise_multiplier: 1e-6}]",
        model={"type": "zeros", "values": 4},
        controller={"secure_aggregation": {"threshold": 2}},
        compression={"task_data": {"type": "quantize"}},
    )
    assert model, summary["reason"]
    assert model["t0"].tolist() == pytest.approx([2] * 4, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (script("flare.receive()\n{}['key']"), "KeyError (scripts/train.py, line 4)"),
        ("raise OSError('the disk is full')", "OSError (scripts/train.py, line 1)"),
        (script("import time; flare.shutdown(); time.sleep(60)"), "called shutdown() before the job's end"),
        (script("import multiprocessing as m; m.get_context('fork').Pool(1).apply(flare.dataset, 'a')"), "forked"),
        ("def f(:", "(scripts/train.py, line 1)"),
        ("import absent", "ModuleNotFoundError: absent (scripts/train.py, line 1)"),
        ("print()", "train.py exited without calling init()"),
        ("import time; time.sleep(60)", "has not called init() within its init_timeout"),
        ("import muster.client as flare; flare.receive()", "must call init() first"),
        (script("flare.receive()"), "exited without sending a result"),
        (script("flare.send(flare.receive())"), "exited before the job's end"),
        (script("task = flare.receive(); flare.send(task); flare.send(task)"), "send() was called twice for one task"),
        (script("raise SystemExit(3)"), "exited with status 3"),
        (script("import os; os.abort()"), "SIGABRT"),
        (script("flare.dataset('nope')"), 'no dataset in site.yml named "nope"'),
        (script("flare.receive(); flare.send(flare.FLModel(params={'t0': 'text'}))"), '"t0" holds <U4'),
        (script("flare.receive(); flare.send(flare.FLModel(params={'t0': [1.0]}))"), "has shape [1], but"),
    ],
)
def test_a_faulty_script_fails_the_job_with_its_cause(run, text, cause):
    summary, _ = run(text, sites=1, executor={"init_timeout": "2s"} if "init_timeout" in cause else {})
    assert summary["state"] == "failed"
    assert cause in summary["reason"]


@pytest.mark.parametrize("level", ["none", "cause", "full"])
def test_a_site_decides_how_much_of_an_exception_leaves_it(run, level):
    summary, _ = run("""float("Jane O'Doe")""", sites=1, site={"policy": {"share_errors": level}})
    assert summary["state"] == "failed"
    assert ("ValueError" in summary["reason"]) == (level != "none")
    assert ("Doe" in summary["reason"]) == (level == "full")


def test_an_evaluation_needs_metrics(run):
    summary, _ = run(script("while task := flare.receive(): flare.send(task)"), controller={"evaluate": {"val": {}}})
    assert '"evaluate" needs metrics' in summary["reason"]


@pytest.mark.parametrize("entry", [{"type": "clip", "norm": 1}, {"type": "exclude", "tensors": "b"}])
def test_a_policy_that_filters_results_gives_no_first_model(run, entry):
    text = script("while flare.receive(): flare.send(flare.FLModel(params={'a': [1.0], 'b': [2.0]}))")
    summary, _ = run(text, model={"from_site": "site-1"}, sites=1, site={"policy": {"task_result_filters": [entry]}})
    assert "does not let a whole model leave" in summary["reason"]


def test_threads_get_the_paths_of_a_dataset_in_any_format(run, tmp_path):
    summary, model = run(
        script(f"""
            from concurrent.futures import ThreadPoolExecutor
            names = ["a", "b"] * 20
            found = ThreadPoolExecutor(4).map(flare.dataset, names)
            task = flare.receive()
            assert [one["train"]["scans"] for one in found] == ["{tmp_path}/sites/site-1/" + name for name in names]
            flare.send(task)
        """),
        controller={"rounds": 1},
        sites=1,
        site={"datasets": {name: {"format": "files", "train": {"scans": name}} for name in "ab"}},
    )
    assert model, summary["reason"]


def test_a_missing_interpreter_is_named(run):
    summary, _ = run(START, sites=1, site={"python": "no-such-python"})
    assert re.search('cannot start no-such-python.*"python" in site.yml', summary["reason"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"executor": {"env": {"LD_PRELOAD": "data.bin"}}}, 'cannot set the variable "LD_PRELOAD"'),
        ({"executor": {"script": "job.yml"}}, "must be a .py file"),
        ({"executor": {"script": "scripts/trian.py"}}, "trian.py is none"),
        ({"model": {"from_site": "site-1"}, "controller": {"secure_aggregation": {"threshold": 2}}}, "as a file"),
    ],
)
def test_the_check_refuses_what_cannot_work(muster, job, options, cause):
    assert cause in muster("job", "check", job(START, **options), check=False).stderr


@pytest.mark.parametrize("how", ["abort", "crash"])
def test_d12_a_script_needs_approval_and_ends_with_all_that_it_has_started(program, job, tmp_path, how):
    text = script("""
        import os, subprocess, time
        flare.receive()
        try:
            detached = subprocess.check_output("setsid sleep 100 >/dev/null 2>&1 & echo $!", shell=True, text=True)
            print("pids", os.getpid(), subprocess.Popen(["sleep", "100"]).pid, detached)
            time.sleep(300)
        except flare.TaskAborted:
            print("cleaning up")
            time.sleep(300)
    """)
    with Federation(program, tmp_path, {"site-1": SITE, "site-2": {}}) as federation:
        wait_until(lambda: federation.admin("site", "list").count("online") == 2)
        name = federation.admin("job", "submit", job(text, sites=1))
        found = wait_until(lambda: re.search(r"pids (\d+) (\d+) (\d+)", federation.log("site-1")))
        assert "it carries code (scripts/train.py)" in federation.log("site-2")
        (worker,), group = children_of(federation.processes["site-1"]), list(map(int, found.groups()))
        if how == "abort":
            federation.admin("job", "abort", name)
            wait_until(lambda: "cleaning up" in federation.log("site-1"))
        else:
            os.kill(worker, signal.SIGKILL)
        wait_until(lambda: not any(map(running, group)))


def test_the_example_reaches_the_demos_accuracy_over_tls_and_mixes_with_libtorch(program, muster, fashion, tmp_path):
    files = {
        split: {"images": f"{fashion}/{stem}-images-idx3-ubyte.gz", "labels": f"{fashion}/{stem}-labels-idx1-ubyte.gz"}
        for split, stem in [("train", "train"), ("test", "t10k")]
    }
    (tmp_path / "all.yml").write_text(json.dumps({"datasets": {"fashion": {"format": "idx", **files}}}))
    data = tmp_path / "data"
    muster("data", "split", tmp_path / "all.yml", "--dataset=fashion", "--sites=4", "--dirichlet=0.8", "--out", data)
    sites = {}
    for folder in sorted(data.glob("site-*")):
        own = {split: {kind: folder / f"{split}-{kind}.gz" for kind in files[split]} for split in files}
        sites[folder.name] = {**SITE, "datasets": {"fashion": {"format": "idx", **own}}}
    with Federation(program, tmp_path, sites) as federation:
        name = federation.admin("job", "submit", JOBS / "python-pytorch", "--wait")
        assert federation.status(name)["metrics"]["test"]["accuracy"] >= 0.845
        muster("job", "new", tmp_path / "mixed", "--from", "python-pytorch")
        spec = (JOBS / "fashion-mnist/job.yml").read_text()
        entry = "{tasks: [train, evaluate], sites: site-1, type: python, script: scripts/train.py, dataset: fashion}"
        (tmp_path / "mixed/job.yml").write_text(spec.replace("  executors:\n", f"  executors:\n    - {entry}\n"))
        name = federation.admin("job", "submit", tmp_path / "mixed", "--wait", "--set=server.controllers.0.rounds=2")
        assert federation.status(name)["metrics"]["test"]["accuracy"] > 0.7
        assert federation.status(name)["averaged"] == ["test", "train"]


def test_the_package_installs_with_pip(program, tmp_path):
    source = tmp_path / "source"
    subprocess.run(["cp", "-r", pathlib.Path(program).parents[1] / "share/muster/python", source], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True, capture_output=True)
    assert (tmp_path / "site/muster/py.typed").exists()
    ran = subprocess.run([sys.executable, "-c", START], cwd=tmp_path / "site", capture_output=True, text=True)
    assert "try `muster simulate`" in ran.stderr
