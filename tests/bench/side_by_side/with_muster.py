import json
import os
import shutil
import sys
import time

from safetensors.numpy import load_file
from system import HERE, System, Timing, read_stamps, wait_until

PROGRAM = os.environ["MUSTER"]


STRATEGY = """
def run_round(round):
    results = round.broadcast("train", round.model)
    total = sum(result.weight for result in results)
    sums = dict.fromkeys(round.model, 0)
    for result in results.one_at_a_time():
        for name in sums:
            sums[name] += result.params[name] * result.weight
    round.model = {name: sums.pop(name) / total for name in round.model}
"""


class Muster(System):
    """With no Python: the built-in FedAvg, and the executor `shift`."""

    controller = {"type": "fedavg"}

    def executor(self):
        return {"type": "shift"}

    def admin(self, *arguments):
        return self.run(PROGRAM, *arguments, "--kit", "kits/admin").strip()

    def deploy(self):
        project = {
            "name": "bench",
            "servers": [{"name": "server", "hosts": ["localhost"], "port": 8443}],
            "sites": [{"name": name} for name in self.sites],
            "admins": [{"name": "admin"}],
        }
        (self.folder / "project.yml").write_text(json.dumps(project))
        self.run(PROGRAM, "provision", "project.yml", "--out", "kits")
        for name in ["server", *self.sites]:
            settings = {"python": sys.executable, "policy": {"job_code": "allow"}}
            (self.folder / "kits" / name / f"{name.split('-')[0]}.yml").write_text(json.dumps(settings))
        self.start("server", PROGRAM, "server", "start", "--kit", "kits/server")
        for name in self.sites:
            kit = self.folder / "kits" / name / "kit.yml"
            kit.write_text(kit.read_text().replace("port: 8443", f"port: {self.port_for_sites(8443)}"))
            self.start(name, PROGRAM, "site", "start", "--kit", f"kits/{name}")
        wait_until(lambda: self.log("server").count("is connected") == len(self.sites))

    def write_job(self, work):
        job = {
            "name": "bench",
            "sites": {"min": len(self.sites)},
            "model": {"type": "zeros", "tensors": work.tensors, "values": work.values},
            "server": {"controllers": [{**self.controller, "rounds": work.rounds}]},
            "site": {"executors": [{"tasks": "train", **self.executor()}]},
        }
        (self.folder / "job").mkdir(exist_ok=True)
        (self.folder / "job/job.yml").write_text(json.dumps(job))

    def result(self, work):
        out = self.folder / "out"
        assert all((values == work.rounds).all() for values in load_file(out / "model.safetensors").values())
        rounds = [json.loads(line) for line in (out / "rounds.jsonl").read_text().splitlines()]
        shutil.rmtree(out)
        return rounds

    def job(self, work):
        self.write_job(work)
        submitted = time.time()
        name = self.admin("job", "submit", "job")
        self.admin("job", "wait", name)
        self.admin("job", "download", name, "--out", "out")
        return Timing.of(submitted, self.stamps(self.result(work)))

    def stamps(self, rounds):
        """The arrival of a site's result is later than the start of its task, which scripts are timed by."""
        return [one["ended_s"] + (one["sites"]["site-1"]["spans"][0][2] - one["duration_ms"]) / 1000 for one in rounds]

    def simulate(self, work):
        self.write_job(work)
        began = time.time()
        self.run(PROGRAM, "simulate", "job", "--sites", len(self.sites), "--out", "out")
        seconds = time.time() - began
        self.result(work)
        return seconds

    def train(self, data):
        for name in self.sites:
            shutil.copytree(data / name, self.folder / "kits" / name, dirs_exist_ok=True)
        shutil.rmtree(self.folder / "demo", ignore_errors=True)
        self.run(PROGRAM, "job", "new", "demo", "--from", "fashion-mnist")
        began = time.time()
        status = json.loads(self.admin("job", "submit", "demo", "--wait", "--json"))
        return time.time() - began, status["metrics"]["test"]["accuracy"]


class PythonSites(Muster):
    """The sites run NVFlare's script, with its import changed."""

    def executor(self):
        return {"type": "python", "script": "scripts/add.py", "args": [str(self.folder / "stamps")]}

    def write_job(self, work):
        super().write_job(work)
        (self.folder / "job/scripts").mkdir(exist_ok=True)
        script = (HERE / "nvflare_app/add.py").read_text().replace("nvflare.client", "muster.client")
        (self.folder / "job/scripts/add.py").write_text(script)
        (self.folder / "job/scripts/strategy.py").write_text(STRATEGY)

    def stamps(self, rounds):
        return read_stamps(self.folder / "stamps")


class PythonBothEnds(PythonSites):
    """The server averages with NumPy, as the peers do."""

    controller = {"type": "python", "script": "scripts/strategy.py"}
