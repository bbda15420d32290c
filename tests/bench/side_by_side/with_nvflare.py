import json
import shutil
import sys
import time

from nvflare.fuel.flare_api.flare_api import new_secure_session
from system import HERE, System, Timing, Work, read_stamps, wait_until

ADMIN = "admin@bench.test"


class NVFlare(System):
    """With its defaults, and NumPy's arrays, which spare it the import of PyTorch."""

    interval = None
    offload = False

    def deploy(self):
        people = [{"name": "localhost", "type": "server"}, {"name": ADMIN, "type": "admin", "role": "project_admin"}]
        link = (
            {"connect_to": {"name": "localhost", "host": "localhost", "port": self.port_for_sites(8002)}}
            if self.far
            else {}
        )
        people += [{"name": name, "type": "client", **link} for name in self.sites]
        builders = [
            "workspace.WorkspaceBuilder",
            "static_file.StaticFileBuilder",
            "cert.CertBuilder",
            "signature.SignatureBuilder",
        ]
        project = {
            "api_version": 3,
            "name": "bench",
            "participants": [{**one, "org": "bench"} for one in people],
            "builders": [{"path": f"nvflare.lighter.impl.{name}"} for name in builders],
        }
        (self.folder / "project.yml").write_text(json.dumps(project))
        self.run("nvflare", "provision", "-p", "project.yml", "-w", "kits")
        kits = self.folder / "kits/bench/prod_00"
        # These are the commands of its start.sh, without the shell that would watch over them.
        common = ["--set", "secure_train=true", "org=bench", "config_folder=config"]
        module = [sys.executable, "-u", "-m"]
        self.start(
            "server",
            *module,
            "nvflare.private.fed.app.server.server_train",
            "-m",
            kits / "localhost",
            "-s",
            "fed_server.json",
            *common,
        )
        wait_until(lambda: "Server started" in self.log("server"), 120)
        for name in self.sites:
            self.start(
                name,
                *module,
                "nvflare.private.fed.app.client.client_train",
                "-m",
                kits / name,
                "-s",
                "fed_client.json",
                *common,
                f"uid={name}",
            )
        self.session = new_secure_session(ADMIN, str(kits / ADMIN), timeout=60)
        wait_until(lambda: len(self.session.get_connected_client_list()) == len(self.sites), 120)

    def write_job(self, work, script="add.py", argument=None):
        job = self.folder / "job"
        shutil.rmtree(job, ignore_errors=True)
        shutil.copytree(HERE / "nvflare_app", job / "app/custom")
        loop = (HERE.parents[2] / "jobs/python-pytorch/scripts/train.py").read_text()
        (job / "app/custom/train.py").write_text(loop.replace("muster.client", "nvflare.client"))
        rounds = {
            "tensors": work.tensors,
            "values": work.values,
            "torch": self.offload,
            "verdict": str(self.folder / "verdict"),
        }
        rounds |= {
            "num_clients": len(self.sites),
            "num_rounds": work.rounds,
            "enable_tensor_disk_offload": self.offload,
        }
        server = {"format_version": 2, "workflows": [{"id": "rounds", "path": "rounds.Rounds", "args": rounds}]}
        if self.interval:
            # Polling faster than this takes the cores from a large transfer.
            rounds["task_check_period"] = interval = self.interval * (10 if work.tensors > 1 else 1)
            server["server"] = {"task_request_interval": interval}
        exchange = "pytorch" if self.offload else "numpy"
        executor = {
            "execution_mode": "in_process",
            "task_script_path": script,
            "task_script_args": str(argument or self.folder / "stamps"),
        }
        executor |= {"params_exchange_format": exchange, "server_expected_format": exchange}
        path = "nvflare.app_common.executors.client_api_executor.ClientAPIExecutor"
        if self.interval:
            path, executor["result_pull_interval"] = "polling.Executor", interval
        client = {
            "format_version": 2,
            "executors": [{"tasks": ["train"], "executor": {"path": path, "args": executor}}],
        }
        (job / "app/config").mkdir()
        (job / "app/config/config_fed_server.json").write_text(json.dumps(server))
        (job / "app/config/config_fed_client.json").write_text(json.dumps(client))
        (job / "meta.json").write_text(
            json.dumps({"name": "bench", "deploy_map": {"app": ["@ALL"]}, "min_clients": len(self.sites)})
        )
        (self.folder / "verdict").unlink(missing_ok=True)
        return str(job)

    def finish(self, name):
        wait_until(lambda: time.sleep(1) or self.session.get_job_meta(name)["status"].startswith("FINISHED"))
        return (self.folder / "verdict").read_text()

    def job(self, work):
        job, submitted = self.write_job(work), time.time()
        assert self.finish(self.session.submit_job(job)) == "True"
        return Timing.of(submitted, read_stamps(self.folder / "stamps"))

    def simulate(self, work):
        job, began = self.write_job(work), time.time()
        self.run("nvflare", "simulator", job, "-w", "simulated", "-n", len(self.sites), "-t", len(self.sites))
        assert (self.folder / "verdict").read_text() == "True"
        return time.time() - began

    def train(self, data):
        """Until its last model exists, which is before it has ended the job."""
        job, began = self.write_job(Work(0, 0, 10), "fashion.py", data), time.time()
        accuracy = float(self.finish(self.session.submit_job(job)))
        return (self.folder / "verdict").stat().st_mtime - began, accuracy

    def stop(self):
        if hasattr(self, "session"):
            self.session.close()
        super().stop()


class TunedNVFlare(NVFlare):
    interval = 0.01


class OffloadingNVFlare(TunedNVFlare):
    """Its tensor disk offload needs PyTorch's tensors."""

    offload = True
