"""Starts a job's script for Muster: launch.py SOCKET, where SOCKET is a descriptor on which the order comes.

With several processes, torchrun starts each as launch.py --rank SCRIPT [ARGUMENT...], with the socket as its input.
"""

from __future__ import annotations

import importlib
import json
import os
import runpy
import signal
import socket
import sys
import traceback
from types import FrameType

from muster import _keeper
from muster._link import Link, MisuseError, TaskAborted


def describe(error: BaseException, message: str, folder: str) -> str:
    """Its type, the message, and the last line of the job's own code that it passed through."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    own = [f" ({os.path.relpath(file, folder)}, line {line})" for file, line in places if file.startswith(folder)]
    return f"{type(error).__name__}{message}{own[-1] if own else ''}"


def print_traceback(error: BaseException, folder: str) -> None:
    """From the job's own code on."""
    frames = error.__traceback__
    while frames is not None and not frames.tb_frame.f_code.co_filename.startswith(folder):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def abort(_number: int, _frame: FrameType | None) -> None:
    raise TaskAborted


def take_socket(descriptor: int) -> socket.socket:
    """A script that reads its input must not read from the socket."""
    if descriptor == 0:
        descriptor = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor)


def run_script(site: socket.socket, rank: int, command: list[str], called: bool = False) -> int:
    ours, theirs = socket.socketpair()
    with site, theirs:
        Link(site).send("hello", theirs.fileno(), rank=rank)
    link = Link.current = Link(ours, rank)

    def leave_to_parent() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        ours.close()

    folder, script = os.getcwd() + os.sep, os.path.realpath(command[0])
    sys.argv = command
    sys.path.insert(0, os.path.dirname(script))
    signal.signal(signal.SIGTERM, abort)
    os.register_at_fork(after_in_child=leave_to_parent)
    try:
        if called:
            importlib.import_module("muster.server._main").serve(link, script)
        else:
            runpy.run_path(script, run_name="__main__")
    except TaskAborted:
        # The server tells by the signal that the script was ended from outside, as at a shutdown, and is not at fault.
        if called:
            _keeper.exit_like(signal.SIGTERM)
        return 1
    except Exception as error:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print_traceback(error, folder)
        # A message can hold a cell or a file's name in any form, so the site may send only the bare type and line.
        lacking = f": {error.name}" if isinstance(error, ModuleNotFoundError) and error.name else ""
        text, bare = describe(error, f": {str(error)[:1000]}", folder), describe(error, lacking, folder)
        link.send("error", text=text, bare=bare, misuse=isinstance(error, MisuseError))
        return 1
    return 0


def run_torchrun(site: socket.socket, processes: int, command: list[str]) -> int:
    os.dup2(site.fileno(), 0)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    # Unlike -m, this does not look for torch in the job's folder.
    start = "import sys; sys.path.remove(''); from torch.distributed.run import main; main()"
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    os.execv(sys.executable, [sys.executable, "-c", start, *options, __file__, "--rank", *command])


def main() -> int:
    if sys.argv[1] == "--rank":
        return run_script(take_socket(0), int(os.environ["RANK"]), sys.argv[2:])
    site = take_socket(int(sys.argv[1]))
    with site.makefile("rb", buffering=0) as lines:
        order = json.loads(lines.readline())
    if "sandbox" in order:
        from muster import _sandbox

        # The launcher starts again inside, and reads the next order there.
        site.set_inheritable(True)
        Link(site).send("no sandbox", text=_sandbox.enter(order["sandbox"], ["-u", __file__, str(site.fileno())]))
        return 1
    if "check" in order:
        from muster import _check

        Link(site).send("checked", **_check.look_at(order["file"], order["check"], order["processes"]))
        return 0
    _keeper.fork_under_keeper(site)
    os.environ.update(order["variables"])
    command = [order["file"], *order["arguments"]]
    if order["processes"] > 1:
        return run_torchrun(site, order["processes"], command)
    return run_script(site, 0, command, order["called"])


if __name__ == "__main__":
    sys.exit(main())
