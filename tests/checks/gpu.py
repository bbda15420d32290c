"""What `./dev gpu-check` runs on the machine with the GPU. It needs only Python's own library and the carried files.

Each check prints "ok", "FAILED", "MISSED" for a target of speed, or "skipped" with what the machine lacks.
"""

import argparse
import importlib.util
import json
import os
import pathlib
import random
import shutil
import subprocess
import sys
import tempfile
import time

SCRIPT = """
import torch
import muster.client as flare

flare.init()
while flare.is_running():
    device = flare.system_info()["device"]
    params = {name: values.to(device) + 1 for name, values in flare.receive().params.items()}
    on_gpu = float(all(values.is_cuda for values in params.values()))
    flare.send(flare.FLModel(params=params, metrics={"on_gpu": on_gpu}, meta={"NUM_STEPS_CURRENT_ROUND": 10}))
"""
verdicts = []


def say(what, verdict, detail=""):
    verdicts.append(verdict)
    print(f"{verdict:<8}{what}{': ' if detail else ''}{detail}", flush=True)


def judge(what, holds, detail="", otherwise="FAILED"):
    say(what, "ok" if holds else otherwise, detail)


def run(*command, **environment):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | environment)
    if ran.returncode != 0:
        raise RuntimeError((ran.stdout + ran.stderr)[-3000:].strip())
    return ran.stdout


class Checks:
    def __init__(self, prefix, scratch, rows):
        self.prefix, self.scratch, self.rows = prefix, scratch, rows
        self.trees = [prefix / "bin/muster_gpu_trees", prefix / "lib/muster/support/boosting_cuda.so"]

    def small_cases(self):
        for case in map(json.loads, run(*self.trees).splitlines()):
            judge(f"the same bytes as on the CPU: {case['name']}", case["same"])

    def sanitizer(self):
        program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
        if not program:
            return say("compute-sanitizer", "skipped", "it is not installed")
        for tool in ["memcheck", "racecheck", "initcheck", "synccheck"]:
            run(program, "--tool", tool, "--error-exitcode", 1, *self.trees)
            say(f"compute-sanitizer's {tool}", "ok")

    def speed(self):
        case = json.loads(run(*self.trees, self.rows, self.scratch / "rows"))
        what = f"100 trees on {self.rows:,} rows"
        judge(f"the same bytes as on the CPU: {what}", case["same"])
        times = f"{case['gpu']:.2f} s, against {case['cpu']:.2f} s on {len(os.sched_getaffinity(0))} cores"
        judge(f"{what}, at least 5 times as fast as the CPUs", 5 * case["gpu"] <= case["cpu"], times, "MISSED")
        if importlib.util.find_spec("xgboost") is None or not __import__("xgboost").build_info()["USE_CUDA"]:
            return say("XGBoost on cuda", "skipped", "this Python has no XGBoost with CUDA")
        theirs = self.seconds_of_xgboost()
        judge("within 1.5 times XGBoost's time on cuda", case["gpu"] <= 1.5 * theirs, f"{theirs:.2f} s", "MISSED")

    def seconds_of_xgboost(self):
        """Like Muster's, it leaves out binning and the copy to the GPU, which a first tree does."""
        import numpy
        import xgboost

        table = numpy.fromfile(self.scratch / "rows", numpy.float32).reshape(-1, self.rows)
        rows = xgboost.QuantileDMatrix(table[:-1].T.copy(), table[-1])
        booster = xgboost.Booster({"objective": "binary:logistic", "max_depth": 6, "device": "cuda"}, [rows])
        booster.update(rows, 0)
        began = time.monotonic()
        for tree in range(1, 101):
            booster.update(rows, tree)
            booster.eval(rows)
        return time.monotonic() - began

    def simulate(self, job, devices, **environment):
        folder = pathlib.Path(tempfile.mkdtemp(dir=self.scratch))
        (folder / "job").mkdir()
        (folder / "job/job.yml").write_text(json.dumps({"name": "check", **job}))
        (folder / "job/train.py").write_text(SCRIPT)
        for number, device in enumerate(devices, 1):
            (site := folder / f"sites/site-{number}").mkdir(parents=True)
            draw = random.Random(number).random
            rows = ((draw(), draw()) for _ in range(2000))
            (site / "rows").write_text("".join(f"{int(a > b)} 0:{a} 1:{b}\n" for a, b in rows))
            datasets = {"d": {"format": "libsvm", "train": "rows"}}
            (site / "site.yml").write_text(json.dumps({"device": device, "datasets": datasets}))
        command = ["simulate", folder / "job", "--sites", folder / "sites", "--python", sys.executable]
        run(self.prefix / "bin/muster", *command, "--out", folder / "out", **environment)
        return folder / "out", json.loads((folder / "out/summary.json").read_text())

    def federation(self):
        job = {
            "server": {"controllers": [{"type": "boosting", "rounds": 10, "params": {"objective": "binary:logistic"}}]},
            "site": {"executors": [{"tasks": "boost.*", "type": "boosting", "dataset": "d"}]},
        }
        (plain, _), (mixed, summary) = self.simulate(job, ["cpu", "cpu"]), self.simulate(job, ["cuda:0", "cpu"])
        same = (plain / "model.json").read_bytes() == (mixed / "model.json").read_bytes()
        # A site that falls back to its CPU says so in a warning.
        judge("a job with one site on the GPU gives the same model.json", same and not summary["warnings"])

    def pytorch(self):
        if importlib.util.find_spec("torch") is None or not __import__("torch").cuda.is_available():
            return say("the trainer and a script on cuda", "skipped", "this Python has no PyTorch with CUDA")
        self.script("cuda:0")
        self.trainer("cuda:0")

    def script(self, device):
        job = {
            "model": {"type": "zeros", "values": 4},
            "server": {"controllers": [{"type": "fedavg", "rounds": 2}]},
            "site": {"executors": [{"tasks": "train", "type": "python", "script": "train.py"}]},
        }
        judge(f"a script on {device}", self.simulate(job, [device])[1]["metrics"]["train"]["on_gpu"] == 1)

    def trainer(self, device):
        """The carried module is built against LibTorch for CPUs, which has the same interface as PyTorch."""
        import torch

        built_for = json.loads((self.prefix / "share/muster/build.json").read_text())["libtorch"]
        if torch.__version__.split(".")[:2] != built_for.split(".")[:2]:
            return say("the trainer on cuda", "skipped", f"it needs PyTorch {built_for}, not {torch.__version__}")
        job = {
            "data": {"columns": ["#0", "#1"], "classes": ["0", "1"]},
            "model": {"type": "torch.mlp", "layers": [2, 16, 2]},
            "server": {"controllers": [{"type": "fedavg", "rounds": 10, "evaluate": {"train": {}}}]},
            "site": {
                "executors": [
                    {
                        "tasks": "train",
                        "type": "torch.trainer",
                        "dataset": "d",
                        "optimizer": {"type": "sgd", "lr": 0.1},
                    },
                    {"tasks": "evaluate", "type": "torch.evaluator", "dataset": "d"},
                ]
            },
        }
        library = (pathlib.Path(torch.__file__).parent / "lib/libtorch.so").resolve()
        _, summary = self.simulate(job, [device], LD_LIBRARY_PATH=str(library.parent), LD_PRELOAD=str(library))
        accuracy = summary["metrics"]["train"]["accuracy"]
        judge(f"the trainer on {device}", accuracy > 0.95, f"accuracy {accuracy:.3f}")


def main():
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("prefix", type=pathlib.Path, help=argparse.SUPPRESS)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the case that is timed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checks = Checks(options.prefix, pathlib.Path(scratch), options.rows)
        for check in [checks.small_cases, checks.federation, checks.pytorch, checks.speed, checks.sanitizer]:
            try:
                check()
            except RuntimeError as error:
                say(check.__name__.replace("_", " "), "FAILED", str(error))
                if check == checks.small_cases:
                    break
    return 1 if {"FAILED", "MISSED"} & set(verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
