"""The socket to the site's executor, which carries a line of JSON for each message."""

from __future__ import annotations

import json
import select
import socket
import threading
import time
from typing import Any, ClassVar

Message = dict[str, Any]


class MisuseError(RuntimeError):
    """The script has used the API wrongly. The site leaves the job, since a retry would do the same."""


class TaskAborted(BaseException):
    """Raised in the main thread when the task is aborted. The script has 2 seconds to clean up."""


class Link:
    current: ClassVar[Link | None] = None

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._sending = threading.Lock()
        self._unread = b""
        self._waiting: list[Message] = []

    def send(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"type": kind, **fields}, ensure_ascii=False).encode(errors="replace")
        with self._sending:
            self._channel.sendall(line + b"\n")

    def receive(self, *kinds: str, timeout: float | None = None) -> Message | None:
        """The next message of one of these kinds, or None after `timeout` seconds. Others wait their turn."""
        end = None if timeout is None else time.monotonic() + timeout
        ready = select.poll()
        ready.register(self._channel, select.POLLIN)
        while True:
            for place, message in enumerate(self._waiting):
                if message["type"] in kinds:
                    return self._waiting.pop(place)
            if not ready.poll(None if end is None else max(0.0, end - time.monotonic()) * 1000):
                return None
            more = self._channel.recv(65536)
            if not more:
                raise TaskAborted
            *lines, self._unread = (self._unread + more).split(b"\n")
            self._waiting += map(json.loads, lines)

    def ask(self, kind: str, **fields: Any) -> Message:
        self.send(kind, **fields)
        return self.receive(kind) or {}
