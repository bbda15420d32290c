"""What the three systems share: the work, their processes, and how a job is measured."""

import contextlib
import dataclasses
import os
import pathlib
import signal
import subprocess
import threading
import time

HERE = pathlib.Path(__file__).parent


@dataclasses.dataclass
class Work:
    tensors: int
    values: int
    rounds: int


@dataclasses.dataclass
class Timing:
    round: float
    first_task: float

    @classmethod
    def of(cls, submitted, stamps):
        """`stamps` has the time at which one site began each round. The first round is a warm-up."""
        return cls((stamps[-1] - stamps[1]) / (len(stamps) - 2), stamps[0] - submitted)


def read_stamps(file):
    stamps = [float(line) for line in file.read_text().split()]
    file.unlink()
    return stamps


def wait_until(condition, seconds=600):
    end = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > end:
            raise TimeoutError
        time.sleep(0.1)


def family(pid):
    found = [pid]
    for member in found:
        with contextlib.suppress(OSError):
            for file in pathlib.Path(f"/proc/{member}/task").glob("*/children"):
                found += map(int, file.read_text().split())
    return found


def megabytes(pid, key):
    """Of a process and all below it."""
    total = 0
    for member in family(pid):
        with contextlib.suppress(OSError, IndexError):
            total += int(pathlib.Path(f"/proc/{member}/status").read_text().split(key + ":")[1].split()[0])
    return total * 1024 / 1e6


class System:
    """A subclass starts "server" and "site-N" in `deploy`, and in `job` runs a job and checks its model."""

    def __init__(self, folder, sites=4, far=False):
        self.far = far
        self.folder, self.sites, self.processes = folder, [f"site-{n}" for n in range(1, sites + 1)], {}
        self.environment = dict(os.environ)

    def start(self, name, *command):
        with open(self.folder / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )

    def port_for_sites(self, port):
        """That of the server, or for far sites that of a long link to it."""
        if not self.far:
            return port
        if "link" not in self.processes:
            command = [os.environ["MUSTER_BENCH"], "--relay", str(port)]
            self.processes["link"] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self.link_port = int(self.processes["link"].stdout.readline())
        return self.link_port

    def run(self, *command):
        ran = subprocess.run(
            list(map(str, command)), cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=900
        )
        if ran.returncode != 0:
            raise RuntimeError(ran.stdout + ran.stderr)
        return ran.stdout

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def idle_site(self):
        return megabytes(self.processes["site-1"].pid, "VmRSS")

    def measure(self, work):
        """The job's timing, and the most that the peaks of the server's live processes added up to."""
        peaks, done = [0], threading.Event()

        def watch():
            while not done.wait(0.25):
                if server := self.processes.get("server"):
                    peaks.append(megabytes(server.pid, "VmHWM"))

        threading.Thread(target=watch, daemon=True).start()
        try:
            return self.job(work), max(peaks)
        finally:
            done.set()

    def stop(self):
        while self.processes:
            process = self.processes.popitem()[1]
            for member in family(process.pid) if process.poll() is None else []:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(member, signal.SIGKILL)
            process.wait()
