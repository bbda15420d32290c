"""Runs each benchmark for a release and for this checkout in turn, and compares the figures that have a target.

usage: beside_release.py RELEASED_BENCH BENCH [NAME...]
"""

import re
import statistics
import subprocess
import sys

TURNS = 3
TOLERANCE = 1.1
FIGURE = re.compile(r"^  (.*?) +([-\d.]+) (\S*) +target at (most|least)", re.MULTILINE)


def all_names(bench):
    """The program lists them when it is asked for one that it lacks."""
    return (
        subprocess.run([bench, "?"], capture_output=True, text=True).stderr.split("choose from ")[1].strip().split(", ")
    )


def figures_of(bench, name):
    run = subprocess.run([bench, name], capture_output=True, text=True)
    if run.returncode not in (0, 1):  # 1 is a missed target
        sys.exit(f"{bench} {name}: {run.stderr}")
    return FIGURE.findall(run.stdout)


def compare(benches, name):
    """Prints the medians, and returns how many ratios are worse by more than the tolerance."""
    seen = {}
    for turn in range(TURNS):
        for side in (0, 1) if turn % 2 == 0 else (1, 0):
            for what, value, unit, bound in figures_of(benches[side], name):
                seen.setdefault((what, unit, bound), ([], []))[side].append(float(value))
    worse = 0
    print(name)
    for (what, unit, bound), (before, after) in seen.items():
        if not before or not after:
            continue
        then, now = statistics.median(before), statistics.median(after)
        is_worse = now > then * TOLERANCE if bound == "most" else now * TOLERANCE < then
        worse += is_worse and unit == "x"
        print(f"  {what:<58}{then:>10.3f} then {now:>10.3f} now {unit:<3}{' WORSE' if is_worse else ''}", flush=True)
    return worse


if __name__ == "__main__":
    programs, names = sys.argv[1:3], sys.argv[3:]
    sys.exit(1 if sum(compare(programs, name) for name in names or all_names(programs[0])) else 0)
