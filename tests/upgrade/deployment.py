"""Real processes on loopback, each of which can run another version of Muster from the same kit and workspace."""

import contextlib
import json
import os
import pathlib
import re
import shutil
import socket
import subprocess
import sys
import time

PATIENCE = 120


def wait_until(condition, what):
    end = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < end, f"gave up waiting until {what}"
        time.sleep(0.05)
    return found


def free_ports(count):
    with contextlib.ExitStack() as listeners:
        return [listeners.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def environment(**more):
    """Makes `python3` the test's own interpreter, which has NumPy, and keeps loopback away from any proxy."""
    kept = {key: value for key, value in os.environ.items() if not key.upper().endswith("_PROXY")}
    path = f"{pathlib.Path(sys.executable).parent}:{os.environ['PATH']}"
    return {**kept, "PATH": path, "PYTHONDONTWRITEBYTECODE": "1", **{key: str(value) for key, value in more.items()}}


def run(*command, check=True):
    command = [str(word) for word in command]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=environment())
    assert not check or ran.returncode == 0, f"{' '.join(command)} exited with {ran.returncode}:\n{ran.stderr}"
    return ran


def read_lines(file):
    """The objects of a .jsonl file, without a last line that is still being written."""
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]]


class Deployment:
    """Runs the kits in `folder`/kits. `store` has the server's flags for PostgreSQL, and is empty for SQLite.

    `installation` is the version that the admin uses, and that `start` runs unless it is given another. Leaving the
    `with` block kills the processes, and after a failure pytest shows their logs.
    """

    def __init__(self, folder, installation, store=()):
        self.folder, self.installation, self.store = folder, installation, store
        self.processes = {}
        self._move_to_free_ports()
        # Git keeps no permissions, and Muster wants a key that only its owner can read.
        for key in folder.glob("kits/*/*key*"):
            key.chmod(0o600)

    def _move_to_free_ports(self):
        texts = {file: file.read_text() for file in self.folder.glob("kits/*/kit.yml")}
        pattern = re.compile(r"(?<=port: )\d+")
        old = sorted({port for text in texts.values() for port in pattern.findall(text)})
        new = dict(zip(old, free_ports(len(old)), strict=True))
        for file, text in texts.items():
            file.write_text(pattern.sub(lambda port: str(new[port[0]]), text))

    def kit(self, name):
        return self.folder / "kits" / name

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def install_plugin(self, name, installation):
        (self.kit(name) / "plugins").mkdir(exist_ok=True)
        shutil.copy(installation.plugins / "gate.so", self.kit(name) / "plugins")

    def launch(self, name, installation=None, **variables):
        """Starts "server", "edge" or a site. A site, or a server with settings, first gets its version's plugin."""
        installation = installation or self.installation
        kind = name if name in ("server", "edge") else "site"
        if (self.kit(name) / f"{kind}.yml").exists() and installation.plugins:
            self.install_plugin(name, installation)
        command = [
            installation.program,
            kind,
            "start",
            "--kit",
            self.kit(name),
            *(self.store if kind == "server" else ()),
        ]
        with open(self.folder / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log, env=environment(**variables))

    def start(self, *names, **variables):
        """Starts each in turn, and waits until the server lists the edges and the sites among them."""
        for name in names:
            self.launch(name, **variables)
            wait_until(lambda name=name: self._is_up(name), f"{name} is up")

    def _is_up(self, name):
        assert self.processes[name].poll() is None, f"{name} has exited"
        listed = self.admin("site", "list", "--json", check=False)
        if listed.returncode != 0:
            return False
        return name == "server" or any(s["name"] == name and s["state"] == "online" for s in json.loads(listed.stdout))

    def stop(self, *names):
        for name in names:
            self.processes[name].terminate()
            assert self.processes[name].wait(PATIENCE) == 0, f"{name} did not stop cleanly"
            del self.processes[name]

    def admin(self, *arguments, check=True):
        return run(self.installation.program, *arguments, "--kit", self.kit("admin"), check=check)

    def submit(self, job_folder, *flags):
        return self.admin("job", "submit", job_folder, *flags).stdout.strip()

    def status(self, job):
        return json.loads(self.admin("job", "status", job, "--json").stdout)

    def await_status(self, job, condition, what):
        """Returns the first status that meets the condition. A job that ends without meeting it fails the test."""

        def look():
            status = self.status(job)
            if condition(status):
                return status
            assert status["state"] not in ("completed", "failed", "aborted"), f"waited until {what}, but got {status}"
            return None

        return wait_until(look, what)

    def download(self, job):
        """Returns a fresh result folder."""
        out = self.folder / "downloads" / job
        shutil.rmtree(out, ignore_errors=True)
        self.admin("job", "download", job, "--out", out)
        return out

    def finish(self, job):
        """Waits for the job to complete, and returns its result folder."""
        self.await_status(job, lambda status: status["state"] == "completed", f"job {job} completes")
        return self.download(job)

    def audited_results(self, site, job):
        """The lines in which a site has recorded a result of this job before it left."""
        lines = read_lines(self.kit(site) / "workspace/audit.jsonl")
        return [line for line in lines if line["action"] == "result" and line["job"] == job]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.wait()
        for log in sorted(self.folder.glob("*.log")):
            print(f"==== {log.name}\n{log.read_text()}")
