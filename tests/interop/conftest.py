import functools
import http.server
import itertools
import json
import threading

import numpy as np
import pytest

pytest_plugins = ["shared_fixtures"]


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
