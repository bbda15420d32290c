"""A server script's requests, and the tensors that cross with them."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from muster._arrays import Array, Stored, for_script, store
from muster._link import Link, Message, MisuseError
from muster._memory import Inboxes, SharedFile, tensors_in
from muster._params import flatten, natural_order

Params = dict[str, Any]
"""NumPy's arrays or PyTorch's tensors, by name."""

# Tensors of fewer bytes in all are copied, so that the results of many sites do not each hold an open file.
WORTH_MAPPING = 1 << 20


def stored(params: Any, known: Mapping[str, Any] | None = None) -> dict[str, Stored]:
    if hasattr(params, "state_dict"):
        params = params.state_dict()
    is_collection = isinstance(params, (Mapping, list, tuple))
    tensors = {name: store(name, value) for name, value in flatten(params, known or {})} if is_collection else {}
    if not is_collection or "" in tensors:
        raise MisuseError(f"a model must map names to arrays, as a state_dict does, and this is {describe(params)}")
    return tensors


def are_same(one: Any, other: Any, known: Mapping[str, Any]) -> bool:
    """Whether two sets of params have the same names and values."""
    first, second = stored(one, known), stored(other, known)
    return first.keys() == second.keys() and all(np.array_equal(first[key].array, second[key].array) for key in first)


def describe(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


class Channel:
    def __init__(self, link: Link) -> None:
        self.link = link
        # The option `params`.
        self.arrays = "auto"
        self._inboxes = Inboxes(8)
        self._outbox = SharedFile()
        self._mapped: list[tuple[int, weakref.ref[Array]]] = []

    def ask(self, kind: str, descriptor: int | None = None, **fields: Any) -> Message:
        reply = self.link.ask(kind, descriptor, **fields)
        if "error" in reply:
            raise MisuseError(reply["error"])
        return reply

    def fetch(self, kind: str, **fields: Any) -> Params:
        """Asks for tensors. They are the script's own to change."""
        inbox = self._inboxes.take()
        reply = self.ask(kind, inbox.descriptor, **fields)
        if "descriptor" in reply:
            tensors = self._map(reply, fields["number"])
        else:
            tensors = inbox.read(reply["size"])
            if reply["size"] < WORTH_MAPPING:
                tensors = {name: Stored(one.dtype, one.array.copy()) for name, one in tensors.items()}
        return for_script({name: tensors[name] for name in sorted(tensors, key=natural_order)}, self.arrays)

    def _map(self, reply: Message, number: int) -> dict[str, Stored]:
        """Maps a result where it lies in the server's file. A page that the script writes to becomes a private copy."""
        header, offsets = reply["header"], reply["offsets"]
        sizes = {name: header[name]["data_offsets"][1] - header[name]["data_offsets"][0] for name in offsets}
        first = min(offsets.values()) // mmap.PAGESIZE * mmap.PAGESIZE
        end = max(offset + sizes[name] for name, offset in offsets.items())
        try:
            memory = mmap.mmap(reply["descriptor"], end - first, access=mmap.ACCESS_COPY, offset=first)
        finally:
            os.close(reply["descriptor"])
        whole = np.frombuffer(memory, np.uint8)
        self._mapped.append((number, weakref.ref(whole)))
        return tensors_in(whole, header, {name: offset - first for name, offset in offsets.items()})

    def still_mapped(self) -> list[int]:
        """The numbers of the results of which the script holds a mapped array."""
        self._mapped = [(number, whole) for number, whole in self._mapped if whole() is not None]
        return [number for number, _ in self._mapped]

    def outgoing(self, tensors: dict[str, Stored]) -> int:
        """Returns the descriptor to send. The server has copied the tensors by the time that it speaks again."""
        self._outbox.write(tensors)
        return self._outbox.descriptor
