"""Where a script runs, in how many processes, and how its user finds a fault."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest
import torch
from federation import Federation
from scripted import SITE, START, loop

ECHO = loop("flare.send(task)")


@pytest.mark.parametrize("flags", [[], ["--edges", 1]])
def test_d10_a_passing_error_elsewhere_leaves_a_healthy_script_alone(run, tmp_path, flags):
    body = f"""
        note = open("{tmp_path}/notes", "a", buffering=1)
        print("start", site, os.getpid(), file=note)
        if site == 2 and not os.path.exists("{tmp_path}/failed"):
            while "start 1" not in open("{tmp_path}/notes").read(): time.sleep(0.01)
            open("{tmp_path}/failed", "w").close()
            raise OSError("the share is away")
        time.sleep(site == 1)
        flare.send(task)
    """
    controller = {"rounds": 1, "max_failed_rounds": 2}
    summary, model = run(loop(body, "import os, time"), "--workers", 2, *flags, controller=controller)
    assert model, summary["reason"]
    assert len(set(re.findall(r"start 1 (\d+)", (tmp_path / "notes").read_text()))) == 1


def test_d10_a_script_that_was_spared_is_stopped_once_the_job_has_moved_on(run, tmp_path):
    body = f"""
        if task.current_round == 0 and site == 1:
            open("{tmp_path}/busy", "w").close()
            time.sleep(200)
        while not os.path.exists("{tmp_path}/busy"): time.sleep(0.01)
        assert task.current_round > 0
        flare.send(task)
    """
    controller = {"max_failed_rounds": 2, "on_failed_round": "skip", "round_timeout": "30s"}
    summary, model = run(loop(body, "import os, time"), "--workers", 2, controller=controller)
    assert model, summary["reason"]


@pytest.fixture(scope="module")
def federation(program, tmp_path_factory):
    with Federation(program, tmp_path_factory.mktemp("federation"), {"site-1": SITE}) as running:
        yield running


@pytest.mark.parametrize(
    ("text", "executor", "site", "cause"),
    [
        ("x = 1\ndef f(:", {}, {}, "(scripts/train.py, line 2)"),
        ("import os\nfrom absent.part import x", {}, {}, '"absent" is not installed there (scripts/train.py, line 2)'),
        ("import helper", {}, {}, '"absent" is not installed there (scripts/helper.py, line 1)'),
        (START, {}, {"python": "no-such-python"}, "cannot start no-such-python"),
        (START, {}, {"python": "false"}, "does not run Python"),
        (START, {"requires": ["numpy>=1.20,<1.21"]}, {}, "requires numpy>=1.20,<1.21, and that machine has 2."),
        (START, {"requires": ["no-such-package"]}, {}, "requires no-such-package, which is not installed"),
        (START, {"requires": ["numpy=2"]}, {}, "must be a package and its versions"),
        (START, {"environment": "lmm"}, {"environments": {"llm": "python3"}}, 'did you mean "llm"'),
        (
            "try:\n    import absent\nexcept ImportError:\n    1 / 0",
            {"requires": ["numpy~=2.0", "python >= 3.9"]},
            {},
            "",
        ),
    ],
)
def test_d11_site_check_finds_what_would_stop_a_script(federation, job, text, executor, site, cause):
    federation.configure("site-1", {**SITE, **site})
    folder = job(text, sites=1, executor=executor)
    (folder / "scripts/helper.py").write_text("import absent")
    ran = federation.run("site-1", "site", "check", "--job", folder)
    assert (ran.returncode == 0) == (not cause) and cause in ran.stdout + ran.stderr


def test_a_site_that_lacks_a_requirement_is_named_before_round_1(run, tmp_path):
    summary, _ = run(ECHO, sites=1, executor={"requires": ["numpy>=99"]})
    assert "site-1 refused the job: the job requires numpy>=99" in summary["reason"]
    assert (tmp_path / "out/rounds.jsonl").read_text() == ""


def test_an_environment_may_be_a_container(run, tmp_path):
    """As Apptainer does, this gives the script its own users, process ids and /proc, and a clean environment."""
    boxed = [
        "unshare",
        "--map-root-user",
        "--pid",
        "--kill-child",
        "--mount-proc",
        "env",
        "-i",
        "BOX=1",
        sys.executable,
    ]
    text = loop(
        "assert (os.environ['BOX'], os.environ['MODE'], os.getpid()) == ('1', 'a b', 2); flare.send(task)", "import os"
    )
    site = {"python": "no-such-python", "environments": {"box": boxed}}
    summary, model = run(text, sites=1, site=site, executor={"environment": "box", "env": {"MODE": "a b"}})
    assert model, summary["output"]


def test_d12_the_device_is_one_that_torch_takes(run):
    summary, model = run(loop("assert flare.system_info()['device'] in ('cpu', 'cuda'); flare.send(task)"), sites=1)
    assert model, summary["output"]


def test_d12_a_simulation_shows_the_traceback_and_points_to_no_deleted_log(run):
    summary, _ = run(loop("int('twelve')"), sites=1)
    assert "int('twelve')" in summary["output"] and "invalid literal for int() with base 10" in summary["output"]
    assert "the site's own log" not in summary["output"] and "runpy" not in summary["output"]


def test_simulate_takes_an_interpreter_keeps_workspaces_overwrites_and_prints_json(muster, job, tmp_path):
    folder, out = (
        job(loop("open('mine', 'w').close(); flare.send(task)"), executor={"environment": "llm"}),
        tmp_path / "out",
    )
    command = ["simulate", folder, "--sites", 2, "--python", sys.executable, "--out", out, "--json"]
    assert json.loads(muster(*command, "--keep", tmp_path / "kept").stdout)["state"] == "completed"
    assert list(tmp_path.glob("kept/worker-*/workspace/jobs/*/job/mine"))
    (out / "best").mkdir()
    (out / "notes.txt").touch()
    assert muster(*command, check=False).returncode == 2
    (folder / "scripts/train.py").write_text("1 / 0")
    failed = json.loads(muster(*command, "--overwrite", check=False).stdout)
    assert failed["exit_status"] == 1 and "ZeroDivisionError" in failed["error"]
    assert (out / "notes.txt").exists() and not (out / "best").exists()


@pytest.mark.parametrize("out", [".", "job", "job/scripts", "sites"])
def test_a_result_never_replaces_an_input(muster, job, sites_folder, tmp_path, out):
    command = ["simulate", job(loop("flare.send(task)")), "--sites", sites_folder(2), "--out", tmp_path / out]
    ran = muster(*command, "--overwrite", check=False)
    assert ran.returncode == 2 and "holds the input" in ran.stderr


def test_a_wrong_interpreter_a_lacking_package_and_a_forgotten_send_are_named(muster, job, run, tmp_path):
    for given, fault in [(tmp_path, "is a folder"), (tmp_path / "python", "does not exist")]:
        ran = muster("simulate", job(""), "--sites", 2, "--python", given, "--out", tmp_path / "out", check=False)
        assert "--python" in ran.stderr and fault in ran.stderr
    assert "ModuleNotFoundError: not_here (" in run("import not_here")[0]["reason"]
    warning = "come round without send()"
    assert warning in run(loop("if next(turns) % 2: flare.send(task)", "turns = iter(range(9))"))[0]["output"]
    assert warning not in run(loop("for _ in range(3): flare.is_running()\nflare.send(task)"))[0]["output"]


def test_job_debug_stops_at_a_breakpoint_on_the_terminal(program, job, sites_folder):
    controller = {"rounds": 1, "quorum": 3, "secure_aggregation": {"threshold": 3}}
    folder = job(loop("breakpoint()\nflare.send(task)"), sites=3, controller=controller)
    ours, theirs = pty.openpty()
    command = [
        "setsid",
        "--ctty",
        "--wait",
        program,
        "job",
        "debug",
        folder,
        "--site",
        sites_folder(2) / "site-2/site.yml",
    ]
    with (
        subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as debugged,
        open(ours, "rb", 0) as terminal,
    ):
        os.close(theirs)
        shown = b""
        while b"(Pdb)" not in shown:
            shown += terminal.read(4096)
        os.write(ours, b"p site * 1111, task.params['t0'].shape\nc\n")
        while b"(2222, (3,))" not in shown:
            shown += terminal.read(4096)
        assert debugged.wait(60) == 0


RANKS = """
    import os, torch, torch.distributed as dist
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    torch.manual_seed(0)
    x, network = torch.randn(64, 4), torch.nn.Linear(4, 1)
    y, trained, rank = x.sum(1, keepdim=True), network, 0
    if ranks > 1:
        dist.init_process_group("gloo")
        trained, rank = torch.nn.parallel.DistributedDataParallel(network), dist.get_rank()
"""


def test_two_ranks_under_torchrun_give_the_model_of_one(run):
    body = """
        if task.params:
            network.load_state_dict(task.params)
            optimizer = torch.optim.Adam(network.parameters(), lr=0.05)
            if (state := flare.load_state()) is not None: optimizer.load_state_dict(state)
            for batch in torch.arange(64).split(16):
                optimizer.zero_grad()
                torch.nn.functional.mse_loss(trained(x[batch[rank::ranks]]), y[batch[rank::ranks]]).backward()
                optimizer.step()
            flare.save_state(optimizer.state_dict())
        if rank == 0:
            flare.send(flare.FLModel(params=network.state_dict(), metrics={"ranks": ranks}))
        if ranks > 1: dist.barrier()
    """
    options = {"sites": 1, "model": {"from_site": "site-1"}, "controller": {"rounds": 3}}
    _, alone = run(loop(body, RANKS), **options)
    summary, shared = run(loop(body, RANKS), executor={"processes": 2}, **options)
    assert shared, summary["output"]
    assert summary["metrics"]["train"]["ranks"] == 2 and alone["weight"].sum() > 1
    assert all(torch.allclose(alone[name], shared[name], atol=1e-6) for name in alone)


@pytest.mark.parametrize(
    ("fault", "cause"), [("os.kill(os.getpid(), 9)", "rank 1 of train.py has ended"), ("1 / 0", "ZeroDivisionError")]
)
def test_a_dead_rank_fails_the_task_though_rank_0_would_wait_for_ever(run, fault, cause):

    body = f"signal.signal(signal.SIGTERM, signal.SIG_IGN)\nif rank == 1: {fault}\ntime.sleep(300)"
    summary, _ = run(loop(body, RANKS + "    import signal, time"), sites=1, executor={"processes": 2})
    assert cause in summary["reason"]
