"""Runs a job's script for the `python` executor, whose socket is the standard input: launch.py SCRIPT [ARGUMENT...]"""

from __future__ import annotations

import os
import runpy
import select
import signal
import socket
import sys
import traceback
from types import FrameType

from muster._link import Link, MisuseError, TaskAborted


def tie_group_to(channel: socket.socket) -> None:
    """Leaves a child that ends the whole process group if the site's worker dies."""
    if os.fork() != 0:
        return
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    hangup = select.poll()
    hangup.register(channel, select.POLLRDHUP)
    hangup.poll()
    os.killpg(0, signal.SIGKILL)


def describe(error: BaseException, message: str, folder: str) -> str:
    """Its type, the message, and the last line of the job's own code that it passed through."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    own = [f" ({os.path.relpath(file, folder)}, line {line})" for file, line in places if file.startswith(folder)]
    return f"{type(error).__name__}{message}{own[-1] if own else ''}"


def abort(_number: int, _frame: FrameType | None) -> None:
    raise TaskAborted


def reset_signal() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def main() -> int:
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    tie_group_to(channel)
    link = Link.current = Link(channel)
    folder, script = os.getcwd() + os.sep, os.path.realpath(sys.argv[1])
    del sys.argv[0]
    sys.path.insert(0, os.path.dirname(script))
    signal.signal(signal.SIGTERM, abort)
    os.register_at_fork(after_in_child=reset_signal)
    try:
        runpy.run_path(script, run_name="__main__")
    except TaskAborted:
        return 1
    except Exception as error:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        traceback.print_exc()
        # A message can hold a cell or a file's name in any form, so the site may send only the bare type and line.
        text, bare = describe(error, f": {str(error)[:1000]}", folder), describe(error, "", folder)
        link.send("error", text=text, bare=bare, misuse=isinstance(error, MisuseError))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
