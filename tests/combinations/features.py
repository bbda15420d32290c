"""The features under their names in the matrix, and the jobs that have them on."""

import dataclasses
import itertools
import json
import pathlib
import shutil

import numpy as np
from safetensors.numpy import save_file
from site_rows import COLUMNS, SITES

# These are on for every job, since the federation has them or does them.
DEPLOYMENT = ("approval", "sandbox", "edges", "cluster", "pause", "crashes")
CONTROLLERS = ("analysis", "strategy", "boosting", "fedbuff")
SETTINGS = ("site script", "dp-sgd", "noise", "masks", "compression", "robust rule", "edge rounds")

ENDLESS = 100_000
EARLIER_ROUNDS = 2
BUFFER = 3
EDGE_ROUNDS = 2
NOISE = {"type": "gaussian_dp", "clip": 0.4, "noise_multiplier": 1e-4}
DP_SGD = {"clip": 1, "noise_multiplier": 1e-3, "sample_rate": 1}

ENTRIES = {
    "analysis": {"type": "glm", "formula": "y ~ x0 + x1"},
    "strategy": {"type": "python", "script": "scripts/strategy.py"},
    "boosting": {"type": "boosting", "params": {"max_depth": 2, "eta": 0.05}},
    "fedbuff": {"type": "fedbuff", "buffer": BUFFER},
    "fedavg": {"type": "fedavg"},
}
OPTIONS = {
    "masks": {"secure_aggregation": {"threshold": 3}},
    "robust rule": {"aggregator": {"type": "median"}},
    "edge rounds": {"edge_rounds": EDGE_ROUNDS},
}
EXECUTORS = {
    "analysis": {"tasks": "analysis.*", "type": "analysis", "dataset": "rows"},
    "boosting": {"tasks": "boost.*", "type": "boosting", "dataset": "rows"},
}
SHIFT = {"tasks": "train", "type": "shift", "delay": "5ms"}
SCRIPT = {"type": "python", "script": "scripts/train.py", "dataset": "rows"}
TRAINER = {
    "tasks": "train",
    "type": "torch.trainer",
    "dataset": "rows",
    "problem": "regression",
    "steps": 1,
    "optimizer": {"lr": 1},
}


@dataclasses.dataclass
class Job:
    """`on` has the features of the job's last controller, and `after` the controllers that run before that one.

    An earlier analysis has masks if the last controller has none, so that both mixtures are run. A job with masks
    compresses only what masks allow, unless it has `any_compression`.
    """

    on: set
    after: tuple = ()
    any_compression: bool = False

    @classmethod
    def of_one_controller(cls, pair):
        """Puts the pair as close together as a job.yml can: on one controller, unless both are controllers."""
        earlier = [name for name in CONTROLLERS if name in pair][:-1]
        return cls(set(pair) - set(earlier), tuple(earlier), any_compression=True)

    @property
    def last(self):
        return next((name for name in CONTROLLERS if name in self.on), "fedavg")

    @property
    def controllers(self):
        return [*self.after, self.last]

    @property
    def earlier_rounds(self):
        return sum(1 if name == "analysis" else EARLIER_ROUNDS for name in self.after)

    @property
    def trains(self):
        return any(name not in EXECUTORS for name in self.controllers)

    @property
    def rounds_results(self):
        """Whether its compression rounds the results too, which masks on a model's updates do not allow."""
        masks_updates = "masks" in self.on and self.last not in EXECUTORS
        return "compression" in self.on and (self.any_compression or not masks_updates)

    def pairs_together(self):
        return {frozenset(pair) for pair in itertools.combinations([*self.on, *DEPLOYMENT], 2)}

    def pairs_in_turn(self):
        return {frozenset(pair) for pair in itertools.product(self.after, self.on)}

    def write(self, folder, rounds=ENDLESS, hidden_file="none"):
        """`rounds` are those of the last controller. The scripts fail if they can see `hidden_file`."""
        spec = {
            "name": "pairs",
            "sites": {"min": len(SITES)},
            "server": {"controllers": self._controllers(rounds)},
            "site": {"executors": self._executors()},
            **self._model(),
        }
        if "noise" in self.on:
            spec["site"]["task_result_filters"] = [NOISE | ({"tasks": "train"} if self.after else {})]
        if "compression" in self.on:
            results = {"results": {"type": "quantize"}} if self.rounds_results else {}
            spec["compression"] = {"task_data": {"type": "cast"}, **results}
        (folder / "scripts").mkdir(parents=True)
        for entry in spec["server"]["controllers"] + spec["site"]["executors"]:
            if "script" in entry:
                entry["args"] = [str(hidden_file)]
                shutil.copy(pathlib.Path(__file__).parent / entry["script"], folder / "scripts")
        zeros = {"0.weight": np.zeros((1, len(COLUMNS)), np.float32), "0.bias": np.zeros(1, np.float32)}
        save_file(zeros, folder / "zeros.safetensors")
        (folder / "job.yml").write_text(json.dumps(spec))
        return folder

    def _controllers(self, rounds):
        entries = [dict(ENTRIES[name]) for name in self.controllers]
        for name, entry in zip(self.controllers, entries, strict=True):
            if name != "analysis":
                entry["rounds"] = rounds if name == self.last else EARLIER_ROUNDS
            if self.after:
                # A job that masks one controller must say of each other one that it does not.
                masked = name == "analysis" and "masks" not in self.on
                entry |= OPTIONS["masks"] if masked else {"secure_aggregation": False}
        for name in self.on & OPTIONS.keys():
            entries[-1] |= OPTIONS[name]
        return entries

    def _executors(self):
        """The last controller's executor comes last."""
        trainer = TRAINER if "dp-sgd" in self.on else SHIFT
        entries = [EXECUTORS.get(name, trainer) for name in self.controllers]
        entries = [dict(entry) for entry in {entry["tasks"]: entry for entry in entries}.values()]
        if "site script" in self.on:
            entries[-1] = SCRIPT | {"tasks": entries[-1]["tasks"]}
        if "dp-sgd" in self.on:
            entries[-1]["dp_sgd"] = DP_SGD
        return entries

    def _model(self):
        if self.last in EXECUTORS:
            # Boosting allows no model, so a strategy before it makes its own.
            return {}
        if "dp-sgd" in self.on:
            model = {"type": "torch.mlp", "layers": [len(COLUMNS), 1], "weights": "zeros.safetensors"}
            return {"model": model, "data": {"columns": COLUMNS, "standardize": False}}
        return {"model": {"file": "zeros.safetensors"}}
