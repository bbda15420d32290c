"""Puts the launcher into a bubblewrap sandbox, before it has touched any of a job's code.

The sandbox starts with no files, and gets each path at the place that it has outside. A deeper mount wins over one
above it, so a dataset can lie in the hidden kit, and the kit in a folder that scripts may read.
"""

from __future__ import annotations

import fnmatch
import glob
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

SYSTEM = ["/usr", "/bin", "/sbin", "/lib*", "/sys", "/etc/ld.so.*", "/etc/alternatives", "/etc/fonts", "/etc/python3*"]
SYSTEM += [f"/etc/{name}" for name in ["passwd", "group", "hosts", "nsswitch.conf", "localtime", "os-release"]]
GPUS = ["/dev/nvidia*", "/dev/dri", "/dev/kfd", "/dev/dxg"]
# Any other variable may hold a secret, such as a database's password.
VARIABLES = ["PATH", "LANG", "LC_*", "TZ", "TERM", "PYTHON*", "LD_LIBRARY_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"]
VARIABLES += ["CUDA_*", "NVIDIA_*", "NCCL_*", "*_VISIBLE_DEVICES", "*_NUM_THREADS", "HF_HOME", "TORCH_HOME"]
NAMESPACES = ["--unshare-all", "--unshare-user", "--hostname", "localhost", "--cap-drop", "ALL", "--die-with-parent"]
OWN_FOLDERS = {".sandbox", ".scratch"}


def matching(patterns: list[str]) -> list[str]:
    return [path for pattern in patterns for path in glob.glob(pattern)]


def links_to(path: Path) -> Iterator[Path]:
    """The symbolic links on the way to a path that exists."""
    for step in [*reversed(path.parents), path]:
        place = step.parent.resolve() / step.name
        if place.is_symlink():
            yield place
            yield from links_to(place.parent / os.readlink(place))


class Mounts:
    """By place, the words that have bubblewrap make it. Of two for one place, the later counts."""

    def __init__(self) -> None:
        self._words: dict[Path, list[str]] = {}
        self._shown: set[Path] = set()
        # These are needed only inside what is shown, and links only outside it.
        self._covers: set[Path] = set()
        self._links: set[Path] = set()
        # A path such as a/../b leads nowhere unless there is a folder a.
        self._waypoints: set[Path] = set()

    def put(self, place: Path, *words: object, shown: bool = False) -> None:
        self._words[place] = [*map(str, words), str(place)]
        self._covers.discard(place)
        (self._shown.add if shown else self._shown.discard)(place)

    def show(self, paths: Iterable[str], how: str = "--ro-bind") -> None:
        for path in (Path(path) for path in paths if os.path.isabs(path) and os.path.exists(path)):
            self.put(path.resolve(), how, path.resolve(), shown=True)
            self._waypoints |= {step.parent.resolve() for step in [path, *path.parents] if step.name == ".."}
            for link in links_to(path):
                self.put(link, "--symlink", os.readlink(link))
                self._links.add(link)

    def hide(self, paths: Iterable[str]) -> None:
        for place in (Path(path).resolve() for path in paths if os.path.exists(path)):
            self.put(place, *(["--tmpfs"] if place.is_dir() else ["--ro-bind", os.devnull]))
            self._covers.add(place)

    def words(self) -> Iterator[str]:
        for place in sorted(self._words):
            above = next((parent for parent in place.parents if parent in self._words), None)
            if place not in (self._links if above in self._shown else self._covers):
                yield from self._words[place]
        for place in sorted(self._waypoints):
            yield from ["--dir", str(place)]


def mount_job(mounts: Mounts, job: Path, work: Path) -> None:
    """The script's folder is `work`, with the job's own files laid over it: it can add files and change none."""
    work.mkdir(parents=True, exist_ok=True)
    mounts.show([str(job)])
    job = job.resolve()
    mounts.put(job, "--bind", work, shown=True)
    mounts.put(job / ".scratch", "--tmpfs")
    names = set(os.listdir(job)) - OWN_FOLDERS
    mounts.show(str(job / name) for name in names)
    # bubblewrap would follow a link that an earlier run had left where something is to be mounted.
    for name in names | OWN_FOLDERS:
        if (work / name).is_symlink():
            (work / name).unlink()


def mounts_for(order: dict[str, Any]) -> Mounts:
    mounts = Mounts()
    interpreter = [sys.executable, sys.prefix, sys.base_prefix, *sys.path]
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    mounts.show([*matching(SYSTEM), *(path for path in interpreter + libraries if path != "/"), *order["read"]])
    for place, how in [("/tmp", "--tmpfs"), ("/proc", "--proc"), ("/dev", "--dev")]:
        mounts.put(Path(place), how)
    mounts.show(matching(GPUS), "--dev-bind")
    mounts.hide(order["all_datasets"])
    mounts.show(order["datasets"])
    mounts.hide(order["hidden"])
    mount_job(mounts, Path(order["job"]), Path(order["work"]))
    if order["scratch"]:
        os.makedirs(order["scratch"], exist_ok=True)
        mounts.show([order["scratch"]], "--bind")
    return mounts


def variables_for(command: list[str]) -> dict[str, str]:
    """A machine gives scripts any other by its command, as in [env, NAME=VALUE, python3]."""
    named = {word.partition("=")[0] for word in command}
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in named or any(fnmatch.fnmatchcase(name, pattern) for pattern in VARIABLES)
    }
    return {**kept, "HOME": "/tmp", "PYTHONUSERBASE": site.getuserbase()}


def enter(order: dict[str, Any], arguments: list[str]) -> str:
    """Becomes this interpreter with these arguments, in the sandbox. Returns only if it cannot, with the reason."""
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap (bwrap) is not installed, or not on the PATH"
    command = [program, *NAMESPACES, *mounts_for(order).words(), "--remount-ro", "/"]
    command += ["--chdir", os.path.realpath(order["job"]), *([] if order["foreground"] else ["--new-session"])]
    variables = variables_for(order["command"])
    trial = subprocess.run([*command, sys.executable, "-ISc", ""], env=variables, capture_output=True, text=True)
    if trial.returncode == 0:
        os.execve(program, [*command, sys.executable, *arguments], variables)
    # It may name a dataset's file, so it goes only to the log.
    print(trial.stderr, file=sys.stderr)
    return "bubblewrap has failed, most likely for want of user namespaces; see the log there, and docs/sandbox.md"
