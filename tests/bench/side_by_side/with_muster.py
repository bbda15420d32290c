import json
import os
import shutil
import time

from safetensors.numpy import load_file
from system import System, Timing, wait_until

PROGRAM = os.environ["MUSTER"]


class Muster(System):
    def admin(self, *arguments):
        return self.run(PROGRAM, *arguments, "--kit", "kits/admin").strip()

    def deploy(self):
        project = {
            "name": "bench",
            "servers": [{"name": "server", "hosts": ["localhost"]}],
            "sites": [{"name": name} for name in self.sites],
            "admins": [{"name": "admin"}],
        }
        (self.folder / "project.yml").write_text(json.dumps(project))
        self.run(PROGRAM, "provision", "project.yml", "--out", "kits")
        self.start("server", PROGRAM, "server", "start", "--kit", "kits/server")
        for name in self.sites:
            self.start(name, PROGRAM, "site", "start", "--kit", f"kits/{name}")
        wait_until(lambda: self.log("server").count("is connected") == len(self.sites))

    def write_job(self, work):
        job = {
            "name": "bench",
            "sites": {"min": len(self.sites)},
            "model": {"type": "zeros", "tensors": work.tensors, "values": work.values},
            "server": {"controllers": [{"type": "fedavg", "rounds": work.rounds}]},
            "site": {"executors": [{"tasks": "train", "type": "shift"}]},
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
        # The arrival of a site's result is later than the start of its task, which the peers are timed by.
        return Timing.of(
            submitted,
            [
                one["ended_s"] + (one["sites"]["site-1"]["spans"][0][2] - one["duration_ms"]) / 1000
                for one in self.result(work)
            ],
        )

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
