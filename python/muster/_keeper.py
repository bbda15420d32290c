"""The process between Muster and a script, which sees to it that nothing of the script's outlives it."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import resource
import select
import signal
import socket
import time
from typing import NoReturn

SET_DEATH_SIGNAL, SET_SUBREAPER = 1, 36
SECONDS_TO_CLEAN_UP = 2


def fork_under_keeper(site: socket.socket) -> None:
    """Returns in a child. The parent adopts the child's orphans, even those in sessions of their own."""
    prctl = ctypes.CDLL(None).prctl
    prctl(SET_SUBREAPER, 1, 0, 0, 0)
    # It must outlive a worker that is killed, in order to clean up.
    prctl(SET_DEATH_SIGNAL, 0, 0, 0, 0)
    script = os.fork()
    if script == 0:
        prctl(SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    status = await_end(script, site)
    kill_descendants()
    exit_like(status)


def await_end(script: int, site: socket.socket) -> int:
    """Returns its wait status. Anything from the site aborts the script, and a hangup gives it no time at all."""
    deadline = float("inf")
    while time.monotonic() < deadline:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == script:
            return status
        if ended == 0 and select.select([site], [], [], 0.02)[0]:
            with contextlib.suppress(ConnectionError):
                if site.recv(4096):
                    os.kill(script, signal.SIGTERM)
                    deadline = time.monotonic() + SECONDS_TO_CLEAN_UP
                    continue
            break
    return signal.SIGKILL


def kill_descendants() -> None:
    """Each child that dies leaves its own children to this process."""
    while True:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        for process in map(int, map(os.path.basename, glob.glob("/proc/[0-9]*"))):
            with contextlib.suppress(ChildProcessError):
                if os.waitpid(process, os.WNOHANG)[0] == 0:
                    os.kill(process, signal.SIGKILL)
        time.sleep(0.002)


def exit_like(status: int) -> NoReturn:
    if os.WIFSIGNALED(status):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 1)
