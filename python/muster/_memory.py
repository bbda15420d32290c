"""Safetensors files in shared memory. They are reused, since fresh pages cost more than the copy into them."""

from __future__ import annotations

import ctypes
import json
import mmap
import weakref

import numpy as np

from muster._arrays import DTYPES, Array, Stored

CLOSE_ON_EXEC = 1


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
        start = 8 + int.from_bytes(self._map[:8], "little")
        tensors = {}
        for name, entry in json.loads(self._map[8:start]).items():
            if name != "__metadata__":
                begin, end = entry["data_offsets"]
                values = whole[start + begin : start + end].view(DTYPES[entry["dtype"]])
                tensors[name] = Stored(entry["dtype"], values.reshape(entry["shape"]))
        return tensors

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
