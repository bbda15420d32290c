"""Finds the `muster` command. In the wheel it lies inside this package, and main() is what the shell runs."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def find_program() -> str | None:
    """$MUSTER, or else the one that this package came with, or else the one on the PATH."""
    installed = [PACKAGE / "_prefix/bin/muster"]
    if PACKAGE.match("share/muster/python/muster"):
        installed.append(PACKAGE.parents[3] / "bin/muster")
    own = next((str(path) for path in installed if path.is_file()), None)
    return os.environ.get("MUSTER") or own or shutil.which("muster")


def with_this_python() -> dict[str, str]:
    """This process's environment, in which `python3`, the default for scripts, is this interpreter."""
    return {**os.environ, "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])}


def main() -> None:
    program = str(PACKAGE / "_prefix/bin/muster")
    # A virtual environment serves its own scripts without being activated, unless the user has activated another.
    is_meant = sys.prefix != sys.base_prefix and "VIRTUAL_ENV" not in os.environ
    is_meant = is_meant and os.environ.get("CONDA_DEFAULT_ENV", "base") == "base"
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(program, [program, *sys.argv[1:]], with_this_python() if is_meant else os.environ)
