"""Runs clang-tidy on the units that compile the given sources, skipping each that has passed with the same inputs."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"


def fingerprint(command: str, clang_tidy: str) -> str:
    """A digest of all that decides the verdict. The paths of the tools name their environments' versions."""
    words = shlex.split(command)
    output = words.index("-o")
    del words[output : output + 2]
    rule = subprocess.run([*words, "-MM"], cwd=BUILD, check=True, stdout=subprocess.PIPE, text=True).stdout
    inputs = shlex.split(rule.replace("\\\n", " "))[1:]
    digest = hashlib.sha256(f"{clang_tidy} {command}".replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", *(BUILD / name for name in inputs)]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def check(source: Path, command: str, clang_tidy: str, passed: Path) -> str:
    stamp = passed / fingerprint(command, clang_tidy)
    if stamp.exists():
        return "unchanged"
    # The compiler finds its own environment's headers unasked, so the command does not list them.
    toolchain = Path(shlex.split(command)[0]).parent.parent
    headers = [f"--extra-arg=--gcc-toolchain={toolchain}", f"--extra-arg=-isystem{toolchain}/include"]
    run = subprocess.run(
        [clang_tidy, "--quiet", "-p", BUILD, *headers, source], capture_output=True, text=True, check=False
    )
    if run.returncode != 0:
        print(run.stdout or run.stderr, flush=True)
        return "failed"
    stamp.touch()
    return "passed"


def sources_of(unit: Path) -> list[Path]:
    """CMake's unity files end in .cxx."""
    if unit.suffix != ".cxx":
        return [unit]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', unit.read_text())]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--passed", required=True, type=Path, help="the folder that remembers what has passed")
    parser.add_argument("files", nargs="+", type=Path)
    options = parser.parse_args()
    options.passed.mkdir(parents=True, exist_ok=True)

    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    sources = [path.resolve() for path in options.files if path.suffix == ".cpp"]
    unit_of = {source: unit for unit in commands for source in sources_of(unit)}
    if unbuilt := [str(source) for source in sources if source not in unit_of]:
        print("no CMake target builds", ", ".join(unbuilt))
        return 1
    units = sorted({unit_of[source] for source in sources})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda u: check(u, commands[u], options.clang_tidy, options.passed), units))
    print("clang-tidy:", ", ".join(f"{verdicts.count(word)} {word}" for word in ("passed", "unchanged", "failed")))
    return int("failed" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
