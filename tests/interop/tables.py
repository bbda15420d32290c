"""Small simulations on tables, for tests of what the defaults do."""

import csv
import itertools
import json

import numpy as np
from safetensors.numpy import save_file
from study import Ended


def write_csv(file, **columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    with open(file, "w", newline="") as text:
        csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])


def read_csv(file):
    with open(file, newline="") as text:
        return list(csv.DictReader(text))


def patients(count, seed=0, noise=0.3):
    """`sick` follows from a and b, but for the noise."""
    a, b, error = np.random.default_rng(seed).normal(size=(3, count)).round(3)
    return {"a": a, "b": b, "sick": np.where(a - b + noise * error > 0, "yes", "no")}


def classifier_job(controller=None, trainer=None, filters=(), **more):
    return {
        "name": "study",
        "data": {"classes": ["no", "yes"], "columns": ["a", "b"]},
        "model": {"type": "torch.mlp", "layers": [2, 2]},
        "server": {"controllers": [{"type": "fedavg", "rounds": 3, "max_failed_rounds": 1, **(controller or {})}]},
        "site": {
            "executors": [
                {
                    "tasks": "train",
                    "type": "torch.trainer",
                    "dataset": "d",
                    "optimizer": {"type": "sgd", "lr": 0.5},
                    **(trainer or {}),
                },
                {"tasks": "evaluate", "type": "torch.evaluator", "dataset": "d"},
            ],
            "task_result_filters": list(filters),
        },
        **more,
    }


class Bench:
    """A folder of sites, and the jobs that are simulated on them."""

    def __init__(self, muster, folder):
        self.muster, self.folder, self.sites, self.runs = muster, folder, folder / "sites", itertools.count()

    def site(self, name, entry=None, policy=None, **splits):
        """Each split is a dictionary of columns."""
        for split, columns in splits.items():
            write_csv(self.sites / name / f"{split}.csv", **columns)
        dataset = {"format": "csv", "label": "sick", **{split: f"{split}.csv" for split in splits}, **(entry or {})}
        (self.sites / name / "site.yml").write_text(json.dumps({"datasets": {"d": dataset}, "policy": policy or {}}))
        return self.sites / name

    def job_folder(self, job):
        folder = self.folder / f"job-{next(self.runs)}"
        folder.mkdir()
        (folder / "job.yml").write_text(json.dumps(job))
        save_file(
            {"0.weight": np.zeros((1, 2), np.float32), "0.bias": np.zeros(1, np.float32)}, folder / "zeros.safetensors"
        )
        return folder

    def simulate(self, job, *flags):
        out = self.folder / f"result-{next(self.runs)}"
        ran = self.muster(
            "simulate", self.job_folder(job), "--sites", self.sites, "--workers", 1, "--out", out, *flags, check=False
        )
        assert (out / "summary.json").exists(), ran.stderr
        return Ended(None, out)

    def predict(self, result, file, *flags):
        out = self.folder / f"predictions-{next(self.runs)}.csv"
        self.muster("predict", result, "--input", file, "--out", out, *flags)
        return read_csv(out)


def log_loss(predictions, labels):
    return -np.mean([np.log(float(row[f"p_{label}"])) for row, label in zip(predictions, labels, strict=True)])
