"""Simulates a job at one site, whose dataset is "d"."""

import json

import numpy as np
import torch
from safetensors.torch import load_file, save_file


class OneSite:
    def __init__(self, muster, folder):
        self.muster, self.folder = muster, folder
        self.job, self.home, self.out = folder / "job", folder / "sites/site-1", folder / "out"
        self.job.mkdir(parents=True)
        self.home.mkdir(parents=True)

    def with_dataset(self, entry, **config):
        (self.home / "site.yml").write_text(json.dumps({"datasets": {"d": entry}, **config}, default=str))
        return self

    def with_arrays(self, x, y, **config):
        np.save(self.home / "x.npy", np.asarray(x))
        np.save(self.home / "y.npy", np.asarray(y))
        split = {"x": "x.npy", "y": "y.npy"}
        return self.with_dataset({"format": "npy", "train": split, "test": split}, **config)

    def with_table(self, columns, entry, **config):
        rows = zip(*([name, *map(str, np.asarray(values))] for name, values in columns.items()), strict=True)
        (self.home / "rows.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        return self.with_dataset({"format": "csv", "train": "rows.csv", **entry}, **config)

    def write(self, model, trainer, start=None, controller=None, others=(), **more):
        if start is not None:
            save_file({name: value.contiguous() for name, value in start.items()}, self.job / "start.safetensors")
        job = {
            "name": "private",
            "sites": {"min": 1},
            "model": model if start is None else {**model, "weights": "start.safetensors"},
            "server": {"controllers": [{"type": "fedavg", "rounds": 1, "max_failed_rounds": 1, **(controller or {})}]},
            "site": {"executors": [{"tasks": "train", "type": "torch.trainer", "dataset": "d", **trainer}, *others]},
            **more,
        }
        (self.job / "job.yml").write_text(json.dumps(job))
        return self

    def run(self, *arguments, check=True, **options):
        self.write(*arguments, **options)
        self.muster("simulate", self.job, "--sites", self.home.parent, "--workers", 1, "--out", self.out, check=check)
        return self

    def model(self):
        return load_file(self.out / "model.safetensors")

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def spent(self):
        return json.loads((self.out / "privacy.json").read_text())["sites"]["site-1"]


def zeros(inputs, classes):
    return {"0.weight": torch.zeros(classes, inputs), "0.bias": torch.zeros(classes)}
