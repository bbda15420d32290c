"""What takes minutes, for `./dev soak`."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import time

import pytest
from federation import wait_until
from rig import children_of, job, memory_mb

FAULTS = int(os.environ.get("MUSTER_FAULTS", "300"))


class Troubles:
    """Each is a context manager, and the fault passes at its end."""

    def __init__(self, federation, link, share):
        self.federation, self.link, self.share = federation, link, share

    def full_disk(self, party):
        return self.federation.full(self.federation.workspace(party))

    @contextlib.contextmanager
    def restart(self, party):
        self.federation.stop(party)
        yield
        self.federation.start(party)

    @contextlib.contextmanager
    def frozen(self, party):
        process = self.federation.processes[party]
        stopped = (children_of(process) or [process.pid])[0]
        with contextlib.suppress(ProcessLookupError):
            os.kill(stopped, signal.SIGSTOP)
        yield
        with contextlib.suppress(ProcessLookupError):
            os.kill(stopped, signal.SIGCONT)

    @contextlib.contextmanager
    def hidden_folder(self, party):
        folder = self.share if self.share and party.startswith("server") else self.federation.workspace(party)
        self.federation.mount(folder, 50)
        yield
        self.federation.unmount(folder)

    @contextlib.contextmanager
    def no_descriptors(self, party):
        process = self.federation.processes[party].pid
        before = resource.prlimit(process, resource.RLIMIT_NOFILE)
        resource.prlimit(process, resource.RLIMIT_NOFILE, (4, before[1]))
        yield
        resource.prlimit(process, resource.RLIMIT_NOFILE, before)

    @contextlib.contextmanager
    def cut_link(self, _):
        self.link.cut_after = 100_000
        self.link.cut_all()
        yield
        self.link.cut_after = None

    @contextlib.contextmanager
    def hang_up(self, party):
        self.federation.processes[party].send_signal(signal.SIGHUP)
        yield


@pytest.mark.parametrize("kind", ["plain", "masked", "edge", "cluster"])
def test_jobs_end_with_the_bytes_of_a_quiet_run(rig, request, tmp_path, kind):
    postgres = request.getfixturevalue("postgres") if kind == "cluster" else None
    federation = rig(
        3, edge=kind == "edge", store=postgres.store(postgres.create_database(), tmp_path) if postgres else ()
    )
    for party in federation.names:
        federation.mount(federation.workspace(party), 60)
    link = federation.link(["site-1"], "edge" if kind == "edge" else "server")
    troubles = Troubles(federation, link, tmp_path / "blobs" if postgres else None)
    controller = {"retry_delay": "500ms", "max_failed_rounds": 5}
    if kind == "masked":
        controller.update(secure_aggregation={"threshold": 2}, quorum="all")
    spec = job(3, rounds=1_000_000, delay=20, values=50_000, controller=controller)
    spec["site"]["executors"] = [{"tasks": "train", "type": "shift", "add": 0.1, "delay": "20ms"}]
    spec["compression"] = {"results": {"type": "sparsify", "keep": 0.5, "select": "random"}}
    name = federation.start_all().submit(spec)
    draw, longest = random.Random(f"{kind} {os.environ.get('MUSTER_SEED', '')}"), 0
    kinds = [trouble for trouble in vars(Troubles) if not trouble.startswith("_")]
    for _ in range(FAULTS // 4):
        trouble, party = draw.choice(kinds), draw.choice(federation.names)
        print(trouble, party, flush=True)
        with getattr(troubles, trouble)(party):
            time.sleep(draw.uniform(0.05, 1))
        passed = time.monotonic()
        federation.at_round(name, federation.at_round(name, 0)["round"] + 1)
        longest = max(longest, time.monotonic() - passed)
    rounds = federation.status(name)["round"] + 20
    federation.admin("job", "retune", name, "--set", f"server.controllers.0.rounds={rounds}")
    attempts = federation.attempts(name)
    spec["server"]["controllers"][0]["rounds"] = attempts[-1]["round"]
    spec["site"]["executors"][0]["delay"] = "0s"
    assert federation.model(name) == federation.model(federation.submit(spec))
    assert all(federation.audit(party) for party in federation.sites)
    print(f"{kind}: {attempts[-1]['round']} rounds in {len(attempts)} attempts; longest recovery {longest:.1f} s")


def test_after_1000_jobs_a_site_has_grown_only_by_its_records(rig):
    federation = rig()
    federation.configure("site-1", keep_ended_jobs="0s")
    site, folder = federation.start_all().workspace("site-1"), federation.job_folder(job(rounds=1, values=10_000))
    agent = federation.processes["site-1"]

    def after(jobs):
        names = [federation.admin("job", "submit", folder) for _ in range(jobs)]
        subprocess.run([federation.program, "job", "wait", names[-1], "--kit", federation.kit("lead")], check=True)
        wait_until(lambda: not list((site / "jobs").iterdir()))
        sizes = {str(file.relative_to(site)): file.stat().st_size for file in site.rglob("*") if file.is_file()}
        return memory_mb(agent), len(os.listdir(f"/proc/{agent.pid}/fd")), sizes

    early, late = after(100), after(900)
    print(early, late)
    assert late[0] < early[0] + 1.5 and late[1] <= early[1] + 1
    assert {name for name, size in late[2].items() if size > early[2].get(name, 0)} == {
        "audit.jsonl",
        "site.log",
        "forgotten",
    }


def test_a_simulation_takes_its_stated_limit_of_sites(rig):
    federation = rig()
    spec = {**job(rounds=1), "sites": {"min": 100_000}, "site": {"executors": [{"tasks": "train", "type": "shift"}]}}
    command = [
        federation.program,
        "simulate",
        federation.job_folder(spec),
        "--sites",
        "100000",
        "--out",
        federation.folder / "out",
    ]
    assert "100000 sites" in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
