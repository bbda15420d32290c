"""A federation of hospitals with one table each, and the jobs that a lead gives it."""

import itertools
import json
import sys

import numpy as np
from federation import Federation, wait_until
from safetensors.numpy import load_file, save_file

FIRST_ID = 5606394
NOISE = {"type": "gaussian_dp", "clip": 0.001, "noise_multiplier": 1}
TRAINER = {"tasks": "train", "type": "torch.trainer", "dataset": "d", "optimizer": {"type": "sgd", "lr": 0.1}}
EVALUATOR = {"tasks": "evaluate", "type": "torch.evaluator", "dataset": "d"}


def write_table(file, count, seed=0, rare=()):
    """`y` is a measurement and `sick` a class. The column `rare` has these values in its first rows, and no others."""
    draw = np.random.default_rng(seed)
    lines = ["mrn,ward,a,b,rare,y,sick"]
    for row, (a, b, error) in enumerate(draw.normal(size=(count, 3)).round(3)):
        value = rare[row] if row < len(rare) else ""
        mrn = FIRST_ID + row + (10_000 if file.stem == "test" else 0)
        lines.append(f"{mrn},{row % 9},{a},{b},{value},{3 + 2 * a - b:.3f},{int(a + error > 0)}")
    file.write_text("\n".join(lines) + "\n")


def linear_job(controller=None, trainer=None, filters=(), sites=1, **more):
    """A regression of y on a and b, from a model of zeros."""
    return {
        "name": "study",
        "sites": {"min": sites},
        "data": {"problem": "regression", "columns": ["a", "b"], "statistics": {"a": [0, 1], "b": [0, 1]}},
        "model": {"type": "torch.mlp", "layers": [2, 1], "weights": "zeros.safetensors"},
        "server": {"controllers": [{"type": "fedavg", "rounds": 1, "max_failed_rounds": 1, **(controller or {})}]},
        "site": {"executors": [{**TRAINER, **(trainer or {})}, EVALUATOR], "task_result_filters": list(filters)},
        **more,
    }


def shift_job(controller=None, executors=({"tasks": "train", "type": "shift"},), sites=1, **more):
    return {
        "name": "study",
        "sites": {"min": sites},
        "model": {"type": "zeros", "values": 4},
        "server": {"controllers": [{"type": "fedavg", "rounds": 1, "max_failed_rounds": 1, **(controller or {})}]},
        "site": {"executors": list(executors)},
        **more,
    }


def script_job(**more):
    return shift_job(executors=[{"tasks": "train", "type": "python", "script": "scripts/train.py"}], **more)


def boosting_job(columns=("a", "b"), sites=1, **params):
    return {
        "name": "study",
        "sites": {"min": sites},
        "data": {"columns": list(columns)},
        "server": {"controllers": [{"type": "boosting", "rounds": 2, "max_failed_rounds": 1, "params": params}]},
        "site": {"executors": [{"tasks": "boost.*", "type": "boosting", "dataset": "d"}]},
    }


def analysis_job(controller, sites=1):
    return {
        "name": "study",
        "sites": {"min": sites},
        "server": {"controllers": [controller]},
        "site": {"executors": [{"tasks": "analysis.*", "type": "analysis", "dataset": "d"}]},
    }


class Ended:
    """A job that has ended, with its result folder."""

    def __init__(self, job, folder):
        self.id, self.folder = job, folder
        self.summary = json.loads((folder / "summary.json").read_text())
        self.state, self.reason, self.warnings = (self.summary[key] for key in ["state", "reason", "warnings"])

    def model(self):
        return load_file(self.folder / "model.safetensors")

    def text(self):
        return b"".join(file.read_bytes() for file in self.folder.rglob("*") if file.is_file()).decode(errors="ignore")


class Study(Federation):
    def __init__(self, program, folder, sites=1, rows=200):
        self.sites = [f"site-{number}" for number in range(1, sites + 1)]
        self.folders = itertools.count()
        super().__init__(program, folder, {site: {} for site in self.sites})
        for seed, site in enumerate(self.sites):
            write_table(self.table(site), rows, seed)
            write_table(self.table(site, "test"), 40, 100 + seed)
            self.set_policy({}, site)
        wait_until(lambda: self.admin("site", "list").count("online") == sites)

    def table(self, site="site-1", split="train"):
        return self.folder / "kits" / site / f"{split}.csv"

    def set_policy(self, policy, site="site-1", **dataset):
        entry = {"format": "csv", "label": "y", "id": "mrn", "train": "train.csv", "test": "test.csv", **dataset}
        self.configure(site, {"datasets": {"d": entry}, "policy": policy, "python": sys.executable})

    def job_folder(self, job, files=None):
        folder = self.folder / f"job-{next(self.folders)}"
        (folder / "scripts").mkdir(parents=True)
        (folder / "job.yml").write_text(json.dumps(job))
        zeros = {"0.weight": np.zeros((1, 2), np.float32), "0.bias": np.zeros(1, np.float32)}
        save_file(zeros, folder / "zeros.safetensors")
        for path, text in (files or {}).items():
            (folder / path).write_text(text)
        return folder

    def submit(self, job, files=None):
        return self.admin("job", "submit", self.job_folder(job, files), who="lead")

    def finish(self, job):
        wait_until(lambda: self.status(job)["state"] in ("completed", "failed", "aborted"))
        out = self.folder / f"result-{next(self.folders)}"
        self.admin("job", "download", job, "--out", out)
        return Ended(job, out)

    def complete(self, job, files=None):
        return self.finish(self.submit(job, files))

    def go_on(self, job, changes):
        """Clones the job from its last round."""
        flags = [word for path, value in changes.items() for word in ("--set", f"{path}={json.dumps(value)}")]
        return self.finish(self.admin("job", "clone", job, "--from-round", "last", *flags, who="lead"))

    def results(self, job, site="site-1"):
        """The audit log's lines for the results that have left the site with contents."""
        lines = self.audit(site)
        return [line for line in lines if (line["action"], line["outcome"], line.get("job")) == ("result", "ok", job)]
