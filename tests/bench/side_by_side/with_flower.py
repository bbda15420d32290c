import json
import shutil
import sys
import time

from system import HERE, System, Timing, Work, read_stamps, wait_until
from with_muster import PROGRAM


class Flower(System):
    """A SuperLink and SuperNodes, with their defaults."""

    settings = {}

    def make_certificate(self):
        project = {
            "name": "bench",
            "servers": [{"name": "server", "hosts": ["localhost", "127.0.0.1"]}],
            "sites": [{"name": "site"}],
            "admins": [{"name": "admin"}],
        }
        (self.folder / "project.yml").write_text(json.dumps(project))
        self.run(PROGRAM, "provision", "project.yml", "--out", "kits")
        self.environment |= {
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_HOME": str(self.folder / "home"),
        }

    def deploy(self):
        self.make_certificate()
        self.environment |= {"FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1", **self.settings}
        authority, certificate, key = (self.folder / f"kits/server/{name}.pem" for name in ["ca", "cert", "key"])
        (self.folder / "home").mkdir()
        connection = '[superlink]\ndefault = "bench"\n[superlink.bench]\naddress = "127.0.0.1:8000"\n'
        (self.folder / "home/config.toml").write_text(f'{connection}root-certificates = "{authority}"\n')
        self.start(
            "server",
            "flower-superlink",
            "--ssl-ca-certfile",
            authority,
            "--ssl-certfile",
            certificate,
            "--ssl-keyfile",
            key,
        )
        wait_until(lambda: "Uvicorn running" in self.log("server"), 120)
        for number, name in enumerate(self.sites, 1):
            link = f"127.0.0.1:{self.port_for_sites(8000)}"
            flags = ["--superlink", link, "--port", 9100 + number, "--node-config", f"number={number}"]
            self.start(name, "flower-supernode", "--root-certificates", authority, *flags)
        wait_until(lambda: all("SuperNode ID" in self.log(name) for name in self.sites), 120)
        shutil.copytree(HERE / "flower_app", self.folder / "app")

    def timing(self, submitted):
        verdict = self.folder / "verdict"
        wait_until(lambda: verdict.exists() and verdict.read_text())
        assert verdict.read_text() == "True"
        verdict.unlink()
        return Timing.of(submitted, read_stamps(self.folder / "stamps"))

    def job(self, work):
        submitted = time.time()
        config = f"tensors={work.tensors} values={work.values} rounds={work.rounds} folder='{self.folder}'"
        self.run("flwr", "run", "app", "--run-config", config)
        return self.timing(submitted)


class TunedFlower(Flower):
    settings = {"FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1"}


class OldFlower(Flower):
    """start_server and start_client. Nothing is submitted there: the processes start with their one job."""

    def deploy(self):
        self.make_certificate()

    def launch(self, work, sites):
        (self.folder / "server.log").unlink(missing_ok=True)
        self.start("server", sys.executable, HERE / "flower_old.py", "server", work.tensors, work.values, work.rounds)
        wait_until(lambda: "[ROUND 1]" in self.log("server"), 120)
        for name in sites:
            self.start(name, sys.executable, HERE / "flower_old.py", name, self.port_for_sites(8080))

    def idle_site(self):
        self.launch(Work(1, 1, 1), ["site-1"])
        time.sleep(5)
        try:
            return super().idle_site()
        finally:
            self.stop()

    def job(self, work):
        self.launch(work, self.sites)
        try:
            return Timing(self.timing(0).round, None)
        finally:
            self.stop()
