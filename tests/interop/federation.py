"""Provisioned kits, and the real processes that run from them on loopback."""

import json
import socket
import subprocess
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition):
    end = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.05)
    return found


class Federation:
    """`sites` has each site's site.yml, by name. JSON is YAML."""

    def __init__(self, program, folder, sites, server=None):
        self.program, self.folder, self.processes = program, folder, {}
        project = {
            "name": "study",
            "servers": [{"name": "server", "hosts": ["127.0.0.1"], "port": free_port()}],
            "sites": [{"name": name, "org": "north"} for name in sites],
            "admins": [{"name": role, "org": "north", "role": role} for role in ["project_admin", "lead", "member"]],
        }
        (folder / "project.yml").write_text(json.dumps(project))
        subprocess.run(
            [program, "provision", "project.yml", "--out", "kits"], cwd=folder, check=True, capture_output=True
        )
        for name, config in {"server": server or {}, **sites}.items():
            kind = "server" if name == "server" else "site"
            self.configure(name, config)
            self.start(name, kind, "start", "--kit", folder / "kits" / name)
        wait_until(lambda: "serving the project" in self.log("server"))

    def start(self, name, *arguments):
        with open(self.folder / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen([self.program, *arguments], stdout=log, stderr=log)

    def restart(self, name):
        """Kills it, and starts it again."""
        self.processes[name].kill()
        self.processes[name].wait()
        self.start(name, name.split("-")[0], "start", "--kit", self.folder / "kits" / name)
        self.await_server()

    def await_server(self):
        wait_until(lambda: self.run("member", "job", "list").returncode == 0)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def configure(self, name, config):
        """A site reads its settings again for each job."""
        kind = "server" if name == "server" else "site"
        (self.folder / f"kits/{name}/{kind}.yml").write_text(json.dumps(config, default=str))

    def run(self, who, *arguments):
        command = [self.program, *map(str, arguments), "--kit", self.folder / "kits" / who]
        return subprocess.run(command, capture_output=True, text=True, timeout=400)

    def admin(self, *arguments, who="project_admin"):
        ran = self.run(who, *arguments)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def workspace(self, name):
        return self.folder / "kits" / name / "workspace"

    def audit(self, name):
        return [json.loads(line) for line in (self.workspace(name) / "audit.jsonl").read_text().split("\n")[:-1]]

    def status(self, job):
        return json.loads(self.admin("job", "status", job, "--json"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.wait()
