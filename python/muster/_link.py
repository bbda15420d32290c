"""The socket to the component that has started the script, which carries a line of JSON for each message."""

from __future__ import annotations

import json
import math
import os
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

    def __init__(self, channel: socket.socket, rank: int = 0) -> None:
        self.rank = rank
        self._channel = channel
        self._owner = os.getpid()
        self._sending, self._receiving, self._asking = (threading.Lock() for _ in range(3))
        self._unread = b""
        self._descriptors: list[int] = []
        self._waiting: list[Message] = []

    def send(self, kind: str, descriptor: int | None = None, **fields: Any) -> None:
        """Muster gets the open file `descriptor` with the message."""
        if os.getpid() != self._owner:
            raise MisuseError("a forked process cannot call Muster; call it first, and pass the result on")
        message = {"type": kind, "descriptor": descriptor is not None, **fields}
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
        with self._sending:
            sent = 0 if descriptor is None else socket.send_fds(self._channel, [line], [descriptor])
            if sent < len(line):
                self._channel.sendall(line[sent:])

    def receive(self, *kinds: str, timeout: float | None = None) -> Message | None:
        """The next message of one of these kinds, or None after `timeout` seconds. Others wait their turn."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        ready = select.poll()
        ready.register(self._channel, select.POLLIN)
        while True:
            with self._receiving:
                if ready.poll(0):
                    self._read()
                for place, message in enumerate(self._waiting):
                    if message["type"] in kinds:
                        return self._waiting.pop(place)
            if time.monotonic() >= end:
                return None
            # Another thread may read the message meanwhile, so the wait is short.
            ready.poll(1000 * max(0.0, min(end - time.monotonic(), 0.1)))

    def _read(self) -> None:
        """A message that comes with an open file gets its number as "descriptor"."""
        more, descriptors, _, _ = socket.recv_fds(self._channel, 65536, 1)
        if not more:
            raise TaskAborted
        self._descriptors += descriptors
        *lines, self._unread = (self._unread + more).split(b"\n")
        for message in map(json.loads, lines):
            if "descriptor" in message:
                message["descriptor"] = self._descriptors.pop(0)
            self._waiting.append(message)

    def ask(self, kind: str, descriptor: int | None = None, **fields: Any) -> Message:
        with self._asking:
            self.send(kind, descriptor, **fields)
            return self.receive(kind) or {}
