"""A federation on loopback, and the troubles that its machines and links can have."""

import contextlib
import itertools
import json
import os
import pathlib
import select
import signal
import socket
import subprocess
import threading

from federation import free_port, wait_until


def job(sites=1, rounds=3, delay=0, values=4, only=None, controller=None, **more):
    """Each site adds another number, so the model shows whose results went into each round."""
    executors = [
        {"tasks": "train", "type": "shift", "add": 0.1 * number, "delay": f"{delay}ms", "sites": f"site-{number}"}
        for number in (only or range(1, sites + 1))
    ]
    return {
        "name": "study",
        "sites": {"min": len(executors), "only": [executor["sites"] for executor in executors]},
        "model": {"type": "zeros", "values": values},
        "server": {"controllers": [{"type": "fedavg", "rounds": rounds, **(controller or {})}]},
        "site": {"executors": executors},
        **more,
    }


def children_of(process):
    tasks = pathlib.Path(f"/proc/{process.pid}/task").glob("*/children")
    found = []
    for file in tasks:
        with contextlib.suppress(OSError):
            found += map(int, file.read_text().split())
    return found


def memory_mb(process, key="VmRSS"):
    (line,) = [line for line in pathlib.Path(f"/proc/{process.pid}/status").read_text().split("\n") if key in line]
    return int(line.split()[1]) / 1000


class Link:
    """Stands before a port. It counts what passes, and cuts each connection once that has carried `cut_after` bytes."""

    def __init__(self, target, cut_after=None):
        self.target, self.cut_after, self.bytes, self.cuts, self.dead = target, cut_after, 0, 0, set()
        self.listener, self.open = socket.create_server(("127.0.0.1", 0)), set()
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=(self.listener.accept()[0],), daemon=True).start()

    def relay(self, near):
        self.open.add(near)
        with contextlib.suppress(OSError), near, socket.create_connection(("127.0.0.1", self.target)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            carried = 0
            while near in self.open:
                for source in select.select([near, far], [], [], 0.1)[0]:
                    if not (data := source.recv(65536)):
                        return
                    if near in self.dead:
                        continue
                    (far if source is near else near).sendall(data)
                    carried += len(data)
                    self.bytes += len(data)
                    if self.cut_after and carried >= self.cut_after:
                        self.cuts += 1
                        return

    def cut_all(self):
        self.open.clear()

    def go_dead(self):
        """The connections that are open now swallow everything, as when a router has forgotten them."""
        self.dead |= self.open

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut_all()


class Rig:
    """Sites are site-1 and so on. With `edge`, all but `direct` dial that. With `store`, there are two servers."""

    def __init__(self, program, folder, sites=1, edge=False, store=(), direct=()):
        self.program, self.folder, self.store = program, folder, list(store)
        self.processes, self.mounts, self.links, self.numbers = {}, [], [], itertools.count()
        self.servers = ["server", "server-2"] if store else ["server"]
        self.sites = [f"site-{number}" for number in range(1, sites + 1)]
        self.ports = {name: free_port() for name in [*self.servers, *(["edge"] if edge else [])]}
        self.names = [*self.ports, *self.sites]
        listeners = [{"name": name, "hosts": ["127.0.0.1"], "port": port} for name, port in self.ports.items()]
        project = {
            "name": "study",
            "servers": listeners[: len(self.servers)],
            "edges": listeners[len(self.servers) :],
            "sites": [
                {"name": name, **({"via": "edge"} if edge and name not in direct else {})} for name in self.sites
            ],
            "admins": [{"name": role, "role": role} for role in ["project_admin", "lead", "member"]],
        }
        folder.mkdir()
        (folder / "project.yml").write_text(json.dumps(project))
        self.muster("provision", folder / "project.yml", "--out", folder / "kits")
        for name in self.names:
            self.configure(name)

    def kit(self, name):
        return self.folder / "kits" / name

    def workspace(self, name):
        return self.kit(name) / "workspace"

    def configure(self, name, **settings):
        kind = name.split("-")[0]
        usual = {"fetch_interval": "200ms"} if kind == "site" else {"lease": "2s"} if kind == "server" else {}
        (self.kit(name) / f"{kind}.yml").write_text(json.dumps({**usual, **settings}, default=str))

    def command(self, name, *flags):
        kind = name.split("-")[0]
        return [self.program, kind, "start", "--kit", self.kit(name), *(self.store if kind == "server" else []), *flags]

    def start(self, name, *flags, wrapper=(), **options):
        with open(self.folder / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen(
                [*wrapper, *self.command(name, *flags)], stdout=log, stderr=log, **options
            )
        if name.startswith("server"):
            wait_until(lambda: self.run("job", "list").returncode == 0)

    def start_all(self):
        for name in self.names:
            if name not in self.processes:
                self.start(name)
        wait_until(lambda: all(self.site_states().get(site) == "online" for site in self.sites))
        return self

    def site_states(self):
        return {site["name"]: site["state"] for site in json.loads(self.admin("site", "list", "--json"))}

    def stop(self, name, number=signal.SIGKILL):
        process = self.processes.pop(name)
        process.send_signal(number)
        return process.wait(60)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def audit(self, name):
        return [json.loads(line) for line in (self.workspace(name) / "audit.jsonl").read_text().splitlines()]

    def muster(self, *arguments, check=True, **options):
        ran = subprocess.run(
            [self.program, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
        )
        assert not check or ran.returncode == 0, ran.stdout + ran.stderr
        return ran

    def run(self, *arguments, who="project_admin", **options):
        return self.muster(*arguments, "--kit", self.kit(who), check=False, **options)

    def admin(self, *arguments, who="project_admin"):
        return self.muster(*arguments, "--kit", self.kit(who)).stdout.strip()

    def job_folder(self, spec, files=None):
        folder = self.folder / f"job-{next(self.numbers)}"
        folder.mkdir()
        (folder / "job.yml").write_text(json.dumps(spec))
        for path, contents in (files or {}).items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return folder

    def submit(self, spec, files=None, who="project_admin"):
        return self.admin("job", "submit", self.job_folder(spec, files), who=who)

    def status(self, name):
        return json.loads(self.admin("job", "status", name, "--json"))

    def until(self, name, condition):
        """Returns the job's status once the condition holds of it. It must not end otherwise."""

        def look():
            ran = self.run("job", "status", name, "--json")
            status = json.loads(ran.stdout) if ran.returncode == 0 else None
            assert not status or condition(status) or status["state"] not in ("completed", "failed"), status
            return status and condition(status) and status

        return wait_until(look)

    def at_round(self, name, number):
        return self.until(name, lambda status: status["round"] >= number)

    def says(self, name, text):
        return self.until(name, lambda status: text in status["reason"])["reason"]

    def result(self, name):
        self.until(name, lambda status: status["state"] == "completed")
        out = self.folder / f"result-{next(self.numbers)}"
        self.admin("job", "download", name, "--out", out)
        return out

    def model(self, name):
        return (self.result(name) / "model.safetensors").read_bytes()

    def attempts(self, name):
        return [json.loads(line) for line in (self.result(name) / "rounds.jsonl").read_text().splitlines()]

    def mount(self, folder, megabytes):
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "none", folder], check=True)
        self.mounts.append(folder)

    def unmount(self, folder):
        subprocess.run(["umount", "--lazy", folder], check=True)
        self.mounts.remove(folder)

    @contextlib.contextmanager
    def full(self, folder):
        """Keeps a mounted folder's disk full, also of what is freed meanwhile."""
        done = threading.Event()

        def fill():
            with contextlib.suppress(OSError):
                while True:
                    filler.write(bytes(4096))

        def keep_full():
            while not done.wait(0.005):
                fill()

        with open(folder / "filler", "wb", buffering=0) as filler:
            fill()
            keeper = threading.Thread(target=keep_full)
            keeper.start()
            try:
                yield
            finally:
                done.set()
                keeper.join()
                os.unlink(filler.name)

    def link(self, names, to="server", **options):
        """Has these participants dial through a new link."""
        self.links.append(Link(self.ports[to], **options))
        for name in names:
            file = self.kit(name) / "kit.yml"
            file.write_text(file.read_text().replace(str(self.ports[to]), str(self.links[-1].port)))
        return self.links[-1]

    def close(self):
        for name in list(self.processes):
            self.stop(name)
        for link in self.links:
            link.close()
        for folder in self.mounts[::-1]:
            self.unmount(folder)
