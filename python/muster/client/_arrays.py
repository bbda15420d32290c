"""Between the bytes of a tensor and what a script works with: NumPy's arrays, or PyTorch's tensors."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster._link import MisuseError

Array = NDArray[Any]

# By their names in safetensors. NumPy has no bf16, so an array of that dtype holds its bits.
DTYPES = {
    "F64": "f8",
    "F32": "f4",
    "F16": "f2",
    "I64": "i8",
    "I32": "i4",
    "I16": "i2",
    "I8": "i1",
    "U8": "u1",
    "BOOL": "?",
    "BF16": "i2",
}
FLOATING = {"F64", "F32", "F16", "BF16"}


class Stored(NamedTuple):
    dtype: str
    array: Array

    def values(self) -> Array:
        """bf16 becomes float32, which holds it exactly."""
        if self.dtype != "BF16":
            return self.array
        wide = self.array.view(np.uint16).astype(np.uint32)
        wide <<= 16
        return wide.view(np.float32)

    def tensor(self) -> Any:
        torch = importlib.import_module("torch")
        tensor = torch.from_numpy(self.array)
        return tensor.view(torch.bfloat16) if self.dtype == "BF16" else tensor

    def cast(self, dtype: str) -> Stored:
        if dtype == self.dtype:
            return self
        if dtype != "BF16":
            return Stored(dtype, self.values().astype(DTYPES[dtype]))
        wide = self.values().astype(np.float32)
        bits = wide.reshape(-1).view(np.uint32)
        nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return Stored(dtype, np.where(np.isnan(wide), 0x7FC0, nearest_even.reshape(wide.shape)).astype(np.int16))


def store(name: str, value: Any) -> Stored:
    """Shares the value's memory where it can."""
    if hasattr(value, "detach"):
        torch = importlib.import_module("torch")
        value = value.detach().cpu()
        if value.dtype == torch.bfloat16:
            return Stored("BF16", value.view(torch.int16).numpy())
    array = np.asarray(value)
    for dtype, code in DTYPES.items():
        if array.dtype == code:
            return Stored(dtype, array)
    raise MisuseError(f'the parameter "{name}" holds {array.dtype}, which a model cannot')
