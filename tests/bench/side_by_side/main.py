"""Runs the same work through Muster, NVFlare and Flower, in a network namespace that has only loopback.

main.py FASHION_SITE_YML [GROUP] [SYSTEM...]. A group is `large`, `huge` or `far`. With a group or names of systems, it
measures only those, and judges nothing.
"""

import collections
import contextlib
import fcntl
import functools
import importlib.metadata
import pathlib
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time

from system import Work, megabytes
from with_flower import Flower, OldFlower, TunedFlower
from with_muster import PROGRAM, Muster, PythonBothEnds, PythonSites
from with_nvflare import NVFlare, OffloadingNVFlare, TunedNVFlare

# The peers' defaults are far behind their best, and slow, so those run once.
REPEATS = collections.defaultdict(lambda: 3, {NVFlare: 1, Flower: 1})
# Each system's rounds of the small model, enough for some seconds. 0 leaves that out.
OURS = {Muster: 1000, PythonSites: 1000, PythonBothEnds: 1000}
PEERS = {NVFlare: 4, TunedNVFlare: 20, OffloadingNVFlare: 0, Flower: 3, TunedFlower: 3, OldFlower: 200}
SYSTEMS = OURS | PEERS
AT_THEIR_BEST = [Muster, TunedNVFlare, OffloadingNVFlare, TunedFlower, OldFlower]
SMALL, LARGE, FIRST = "a round of 10,000 values, s", "a round of 100 MB, s", "from submission to the first task, s"
SERVER, IDLE, SIXTEEN = "the server's peak at 100 MB, MB", "an idle site, MB", "the server's peak at 16 sites, MB"
SIMULATE, TRAIN = "simulating 10 sites for 5 rounds, s", "the demo's training, s"
figures = collections.defaultdict(lambda: collections.defaultdict(list))


def bring_up_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("NVFlare listens on every interface, so run this through `./dev bench --peers`")
    set_flags, up = 0x8914, 1
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH14x", b"lo", up))


@contextlib.contextmanager
def running(kind, sites=4, deploy=True, far=False):
    with tempfile.TemporaryDirectory() as folder:
        system = kind(pathlib.Path(folder), sites, far)
        try:
            if deploy:
                system.deploy()
            yield system
        except BaseException:
            for log in sorted(system.folder.glob("s*.log"))[:2]:
                print(log.name, log.read_text()[-3000:], file=sys.stderr)
            raise
        finally:
            system.stop()


def record(kind, what, value):
    if value is not None:
        figures[what][kind].append(value)
        print(f"  {kind.__name__}: {what}: {value:.4g}", file=sys.stderr, flush=True)


def measure_large(kind):
    with running(kind) as system:
        timing, peak = system.measure(Work(50, 500_000, 4))
        record(kind, LARGE, timing.round)
        record(kind, SERVER, peak)


def measure_huge(kind):
    """A system that would take all of the machine's memory, or more than five minutes, is stopped."""
    with running(kind) as system:
        outcome, peak, began = [], 0, time.monotonic()

        def work():
            try:
                outcome.append(system.job(Work(64, 8 << 20, 3)))
            except Exception as error:
                outcome.append(f"failed: {error!r:.300}")

        threading.Thread(target=work, daemon=True).start()
        while not outcome:
            time.sleep(0.05)
            if server := system.processes.get("server"):
                peak = max(peak, megabytes(server.pid, "VmHWM"))
            available = pathlib.Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]
            if int(available) < 1 << 20:
                outcome.append("was stopped as the machine's memory ran out")
            elif time.monotonic() - began > 300:
                outcome.append("was stopped unfinished")
        record(kind, "the server's peak at 2 GiB, MB", peak)
        if isinstance(outcome[0], str):
            print(f"{kind.__name__} {outcome[0]}, after {time.monotonic() - began:.0f} s", flush=True)
        else:
            record(kind, "a round of 2 GiB, s", outcome[0].round)


def measure_far(kind):
    for what, work in [("10,000 values", Work(1, 10_000, 6)), ("100 MB", Work(50, 500_000, 3))]:
        with running(kind, far=True) as system:
            record(kind, f"a round of {what} at 100 ms and 1 Gbit/s, s", system.job(work).round)


GROUPS = {"large": measure_large, "huge": measure_huge, "far": measure_far}


def measure(kind, data):
    note = functools.partial(record, kind)
    with running(kind) as system:
        note(IDLE, system.idle_site())
        for _ in range(REPEATS[kind] if SYSTEMS[kind] else 0):
            timing = system.job(Work(1, 10_000, SYSTEMS[kind]))
            note(SMALL, timing.round)
            note(FIRST, timing.first_task)
        for _ in range(REPEATS[kind]):
            timing, peak = system.measure(Work(50, 500_000, 3 if kind in (Flower, TunedFlower) else 4))
            note(LARGE, timing.round)
            note(SERVER, peak)
        for _ in range(REPEATS[kind] if kind in (Muster, TunedNVFlare) else 0):
            seconds, accuracy = system.train(data)
            assert accuracy > 0.83, accuracy
            note(TRAIN, seconds)
    for _ in range(REPEATS[kind] if kind in (*OURS, NVFlare, TunedNVFlare) else 0):
        with running(kind, 10, deploy=False) as system:
            note(SIMULATE, system.simulate(Work(1, 10_000, 5)))
    for _ in range(REPEATS[kind] if kind is Muster else 0):
        with running(kind, 16) as system:
            note(SIXTEEN, system.measure(Work(50, 500_000, 3))[1])


def lead(what, among=PEERS, ours=Muster):
    """The best peer's median over Muster's."""
    medians = {kind: statistics.median(values) for kind, values in figures[what].items()}
    return min(value for kind, value in medians.items() if kind in among) / medians[ours]


def judge():
    growth = statistics.median(figures[SIXTEEN][Muster]) / statistics.median(figures[SERVER][Muster])
    targets = [
        ("the small round, against tuned NVFlare", lead(SMALL, {TunedNVFlare}), 25),
        ("the small round, against the fastest Flower", lead(SMALL, {Flower, TunedFlower, OldFlower}), 1),
        ("the large round, against the fastest peer", lead(LARGE), 6),
        ("the server's memory, against the smallest peer", lead(SERVER), 3),
        ("the server's memory at 4 sites, over that at 16", 1 / growth, 1 / 1.2),
        ("an idle site, against the smallest peer", lead(IDLE), 3),
        ("the first task, against the fastest peer", lead(FIRST), 20),
        ("simulation, against NVFlare", lead(SIMULATE), 50),
        ("all in Python: the small round, against tuned NVFlare", lead(SMALL, {TunedNVFlare}, PythonBothEnds), 30),
        ("all in Python: the small round, against any peer", lead(SMALL, ours=PythonBothEnds), 1),
        ("all in Python: the large round, against any peer", lead(LARGE, ours=PythonBothEnds), 3),
    ]
    for what, ratio, least in targets:
        print(f"{what:<56}{ratio:8.2f}x  target at least {least:.3g}: {'met' if ratio >= least else 'MISSED'}")
    print(f"{'the training of the demo, against tuned NVFlare':<56}{lead(TRAIN):8.2f}x")
    return all(ratio >= least for _, ratio, least in targets)


def main(site_yml, *chosen):
    bring_up_loopback()
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in ["nvflare", "flwr"]))
    with tempfile.TemporaryDirectory() as folder:
        data = pathlib.Path(folder) / "data"
        split = ["data", "split", site_yml, "--dataset=fashion", "--sites=4", "--dirichlet=0.8", "--out", data]
        subprocess.run([PROGRAM, *split], check=True, capture_output=True)
        group = GROUPS.get(chosen[0]) if chosen else None
        names = chosen[1:] if group else chosen
        for kind in AT_THEIR_BEST if group and not names else SYSTEMS:
            if not names or kind.__name__ in names:
                group(kind) if group else measure(kind, data)
    for what, by_system in figures.items():
        print(what)
        for kind, values in by_system.items():
            print(
                f"  {kind.__name__:<20}{statistics.median(values):10.4g}   from {min(values):.4g} to {max(values):.4g}"
            )
    return 0 if chosen or judge() else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
