import functools
import http.server
import itertools
import json
import os
import pathlib
import re
import subprocess
import threading

import numpy as np
import pytest
from examples import write_sources


@pytest.fixture(scope="session")
def program():
    return os.environ.get("MUSTER", pathlib.Path(__file__).parents[2] / "build/bin/muster")


@pytest.fixture(scope="session")
def muster(program):
    """Runs the command, and fails the test with its message unless `check` is false."""

    def run(*arguments, check=True, **options):
        ran = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)
        assert not check or ran.returncode == 0, ran.stderr
        return ran

    return run


@pytest.fixture
def stand_in(tmp_path):
    """A folder, and the loopback address that serves it."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def simulate(muster, tmp_path):
    """Runs a job over sites with a dataset "d" each, and returns the result folder. JSON is YAML."""
    runs = itertools.count()

    def run(datasets, model, *, controller=None, trainer=None, evaluator=None, filters=(), check=True, **more):
        folder = tmp_path / f"run-{next(runs)}"
        for number, dataset in enumerate(datasets, 1):
            (folder / f"sites/site-{number}").mkdir(parents=True)
            (folder / f"sites/site-{number}/site.yml").write_text(json.dumps({"datasets": {"d": dataset}}, default=str))
        job = {
            "name": "test",
            "sites": {"min": len(datasets)},
            "model": model,
            "server": {"controllers": [{"type": "fedavg", "rounds": 1, "max_failed_rounds": 1, **(controller or {})}]},
            "site": {
                "executors": [
                    {"tasks": "train", "type": "torch.trainer", "dataset": "d", **(trainer or {})},
                    {"tasks": "evaluate", "type": "torch.evaluator", "dataset": "d", **(evaluator or {})},
                ],
                "task_result_filters": filters,
            },
            **more,
        }
        (tmp_path / "job/job.yml").write_text(json.dumps(job))
        out = folder / "out"
        muster("simulate", tmp_path / "job", "--sites", folder / "sites", "--workers", 1, "--out", out, check=check)
        return out

    (tmp_path / "job").mkdir()
    return run


@pytest.fixture
def bench(muster, tmp_path):
    from tables import Bench  # the viewers' environment lacks what it imports

    return Bench(muster, tmp_path)


@pytest.fixture
def arrays(tmp_path):
    """Saves inputs and labels as a dataset whose splits are all the same."""
    files = itertools.count()

    def save(x, y):
        split = {key: tmp_path / f"{key}{next(files)}.npy" for key in "xy"}
        np.save(split["x"], np.asarray(x))
        np.save(split["y"], np.asarray(y))
        return {"format": "npy", "train": split, "test": split}

    return save


@pytest.fixture(scope="session")
def fashion(program, tmp_path_factory):
    """The folder of Fashion-MNIST, which the demo has found or fetched by the time that it deals it out."""
    scratch = tmp_path_factory.mktemp("fetch")
    command, environment = [program, "demo", "--out", scratch / "out"], {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as demo:
        assert any(line.startswith(b"Dealing") for line in demo.stderr)
        (config,) = scratch.glob("*/site.yml")
        folder = re.search(r"images: (.*)/train-images", config.read_text())[1]
        demo.terminate()
        demo.communicate(timeout=60)
    return pathlib.Path(folder)


@pytest.fixture(scope="session")
def example_sources(fashion, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    write_sources(fashion, folder)
    return folder
