import itertools
import json
import pathlib
import sys

import pytest
import safetensors.torch

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / "interop"), str(TESTS / "operations"), str(TESTS / "upgrade"), str(TESTS.parent / "python")]

from muster import admin  # noqa: E402
from scripted import SITE  # noqa: E402
from strategies import write_job  # noqa: E402

pytest_plugins = ["shared_fixtures", "rig_fixtures"]


@pytest.fixture(autouse=True)
def program_for_admin(program, monkeypatch):
    monkeypatch.setenv("MUSTER", str(program))


@pytest.fixture
def job(tmp_path):
    def write(script, model=None, controller=None, executor=None, sites=2, **more):
        (tmp_path / "job/scripts").mkdir(parents=True, exist_ok=True)
        (tmp_path / "job/scripts/train.py").write_text(script)
        entry = {"tasks": ["train", "evaluate"], "type": "python", "script": "scripts/train.py", **(executor or {})}
        spec = {
            "name": "script",
            "sites": {"min": sites},
            "model": model or {"type": "zeros", "values": 3},
            "server": {"controllers": [{"type": "fedavg", "rounds": 2, "max_failed_rounds": 1, **(controller or {})}]},
            "site": {"executors": [entry]},
            **more,
        }
        (tmp_path / "job/job.yml").write_text(json.dumps(spec))
        return tmp_path / "job"

    return write


@pytest.fixture
def sites_folder(tmp_path):
    def write(count, site=None):
        for number in range(1, count + 1):
            (tmp_path / f"sites/site-{number}").mkdir(parents=True, exist_ok=True)
            (tmp_path / f"sites/site-{number}/site.yml").write_text(json.dumps({**SITE, **(site or {})}, default=str))
        return tmp_path / "sites"

    return write


@pytest.fixture
def run(muster, job, sites_folder, tmp_path):
    """Simulates a script, and returns the summary and the model. The summary also gets the command's output."""
    runs = itertools.count()

    def simulate(script, *changes, sites=2, site=None, **options):
        folder, out = job(script, sites=sites, **options), tmp_path / "out"
        if out.exists():
            out.rename(tmp_path / f"earlier-{next(runs)}")
        ran = muster("simulate", folder, "--sites", sites_folder(sites, site), "--out", out, *changes, check=False)
        assert ran.returncode != 2, ran.stderr
        summary = {**json.loads((out / "summary.json").read_text()), "output": ran.stderr}
        return summary, summary["state"] == "completed" and safetensors.torch.load_file(out / "model.safetensors")

    return simulate


@pytest.fixture
def first_model(tmp_path):
    def save(tensors):
        (tmp_path / "job").mkdir(exist_ok=True)
        safetensors.torch.save_file(tensors, tmp_path / "job/first.safetensors")
        return {"file": "first.safetensors"}

    return save


@pytest.fixture
def strategy(tmp_path):
    """Simulates a server's script through muster.admin, and returns the result. It takes write_job's options."""
    folders = (tmp_path / f"strategy-{number}" for number in itertools.count())

    def simulate(script, sites=3, edges=None, python=None, **options):
        return admin.simulate(
            write_job(next(folders), script, sites=sites, **options), sites, edges=edges, python=python
        )

    return simulate
