"""Safetensors files in shared memory. They are reused, since fresh pages cost more than the copy into them."""

from __future__ import annotations

import ctypes
import json
import mmap
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from muster._arrays import DTYPES, Array, Stored

CLOSE_ON_EXEC = 1


def tensors_in(whole: Array, header: Mapping[str, Any], starts: Mapping[str, int]) -> dict[str, Stored]:
    """The tensors that a safetensors `header` describes, as views of `whole` from their `starts` on."""
    tensors = {}
    for name, start in starts.items():
        begin, end = header[name]["data_offsets"]
        values = whole[start : start + end - begin].view(DTYPES[header[name]["dtype"]])
        tensors[name] = Stored(header[name]["dtype"], values.reshape(header[name]["shape"]))
    return tensors


def parse_safetensors(whole: Array) -> dict[str, Stored]:
    start = 8 + int.from_bytes(whole[:8].tobytes(), "little")
    header = json.loads(whole[8:start].tobytes())
    header.pop("__metadata__", None)
    return tensors_in(whole, header, {name: start + entry["data_offsets"][0] for name, entry in header.items()})


class SharedFile:
    def __init__(self) -> None:
        # conda-forge's Python is built without os.memfd_create.
        self._file = open(ctypes.CDLL(None).memfd_create(b"muster", CLOSE_ON_EXEC), "r+b")  # noqa: SIM115
        self._map: mmap.mmap | None = None
        self._lent: weakref.ref[Array] | None = None
        self.descriptor = self._file.fileno()

    def __del__(self) -> None:
        self._file.close()

    def in_use(self) -> bool:
        """Whether the script still holds a tensor that lies here."""
        return self._lent is not None and self._lent() is not None

    def read(self, size: int) -> dict[str, Stored]:
        """The tensors, in place and writable."""
        if self._map is None or len(self._map) < size:
            self._map = mmap.mmap(self._file.fileno(), size)
        whole = np.frombuffer(self._map, np.uint8)
        self._lent = weakref.ref(whole)
        return parse_safetensors(whole)

    def write(self, tensors: dict[str, Stored]) -> None:
        header, size = {}, 0
        for name, (dtype, array) in tensors.items():
            header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [size, size + array.nbytes]}
            size += array.nbytes
        text = json.dumps(header).encode()
        self._file.seek(0)
        self._file.write(len(text).to_bytes(8, "little") + text)
        for _, array in tensors.values():
            self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self._file.truncate()


class Inboxes:
    """Memory for tensors that come to the script. It remembers the last few pieces, to use again once they are free."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._known: list[SharedFile] = []

    def take(self) -> SharedFile:
        inbox = next((one for one in self._known if not one.in_use()), None) or SharedFile()
        self._known = [one for one in self._known if one is not inbox][1 - self._most :] + [inbox]
        return inbox
