"""Made tests/released/1/upgrade/stored, from release 1's program: python make_fixtures.py BUILD/bin/muster OUT"""

import pathlib
import re
import shutil
import sys
import tempfile

import before
from installation import install
from manual import MANUAL, run_commands


def blank_rpath(plugin):
    """conda-forge's compiler writes its own folder into all that it links. A plugin does not need that folder."""
    plugin.write_bytes(
        re.sub(rb"(?<=\0)/[ -~]+/lib(?=\0)", lambda path: b"$ORIGIN".ljust(len(path[0]), b"\0"), plugin.read_bytes())
    )


def begin_sweep(program, scratch, out):
    """Leaves a sweep's folder as an interruption after one run would."""
    swept = shutil.copytree(MANUAL, scratch / "manual") / "swept"
    run_commands(program, swept.parent, "sweep")
    first = min(swept.glob("runs/*none*/1"))
    shutil.copytree(first, out / first.relative_to(swept))
    shutil.copy(swept / "sweep.json", out)


def main(program, out):
    if out.exists():
        sys.exit(f"{out} exists; what a release has stored never changes, so name a new folder")
    with tempfile.TemporaryDirectory() as name:
        scratch = pathlib.Path(name)
        released = install(program, scratch / "released")
        blank_rpath(released.plugins / "steps.so")
        stored = scratch / "stored"
        before.record(stored, scratch, released)
        begin_sweep(released.program, scratch, stored / "swept")
        # Each test builds the sites' installed plugin anew.
        for folder in stored.glob("kits/*/plugins"):
            shutil.rmtree(folder)
        # A site's own log has this machine's paths, and Muster never reads it.
        for log in stored.glob("kits/*/workspace/site.log"):
            log.unlink()
        shutil.copytree(stored, out)


if __name__ == "__main__":
    main(sys.argv[1], pathlib.Path(sys.argv[2]))
