"""Between the bytes of a tensor and what a script works with: NumPy's arrays, or PyTorch's tensors."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster._link import MisuseError

Array = NDArray[Any]

# By their names in safetensors. NumPy lacks the last three, so their arrays hold the values' bits.
DTYPES = {
    **{f"F{8 * size}": f"f{size}" for size in (8, 4, 2)},
    **{f"{kind.upper()}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (8, 4, 2, 1)},
    **{"BOOL": "?", "C64": "c8", "BF16": "i2", "F8_E4M3": "u1", "F8_E5M2": "u1"},
}
# What PyTorch and JAX call those.
FOREIGN = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}


def is_whole(dtype: str) -> bool:
    return dtype[0] in "IU" or dtype == "BOOL"


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, np.generic)


class Stored(NamedTuple):
    dtype: str
    array: Array

    def values(self) -> Array:
        """A dtype that NumPy lacks becomes float32, which holds it exactly."""
        if self.dtype == "BF16":
            wide = self.array.view(np.uint16).astype(np.uint32)
            wide <<= 16
            return wide.view(np.float32)
        if self.dtype not in FOREIGN:
            return self.array
        bits = np.arange(256, dtype=np.uint16)
        if self.dtype == "F8_E5M2":
            table = (bits << 8).view(np.float16)
        else:
            table = ((bits & 0x80) << 8 | (bits & 0x7F) << 7).view(np.float16) * 256
            table[[0x7F, 0xFF]] = np.nan
        return np.asarray(table.astype(np.float32)[self.array])

    def tensor(self) -> Any:
        torch = importlib.import_module("torch")
        tensor = torch.from_numpy(self.array)
        return tensor.view(getattr(torch, FOREIGN[self.dtype])) if self.dtype in FOREIGN else tensor

    def fitted(self, name: str, dtype: str) -> Stored:
        """As the model's `dtype` needs it. The site itself rounds to 16 or 8 bits, in the form that loses least."""
        if dtype == self.dtype:
            return self
        if (self.dtype == "C64") > (dtype == "C64"):
            raise MisuseError(f'the parameter "{name}" is complex, and the model\'s is not')
        if dtype == "F16" or dtype in FOREIGN:
            dtype = "F32"
        with np.errstate(all="ignore"):
            cast = self.values().astype(DTYPES[dtype], copy=False)
        if is_whole(dtype) and not np.array_equal(cast, self.values()):
            raise MisuseError(f'the parameter "{name}" has values that the model\'s {cast.dtype} cannot hold')
        return Stored(dtype, cast)


def store(name: str, value: Any) -> Stored:
    """Shares the value's memory where it can."""
    kind = str(getattr(value, "dtype", "")).removeprefix("torch.")
    foreign = next((dtype for dtype, other in FOREIGN.items() if other == kind), None)
    try:
        if hasattr(value, "detach"):
            torch = importlib.import_module("torch")
            value = value.detach().cpu().resolve_conj()
            if foreign:
                value = value.view(torch.int16 if foreign == "BF16" else torch.uint8)
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        raise MisuseError(f'the parameter "{name}" is no dense array of numbers') from None
    if foreign:
        return Stored(foreign, array.view(DTYPES[foreign]))
    if array.dtype == np.complex128:
        return Stored("C64", array.astype(np.complex64))
    for dtype, code in DTYPES.items():
        if array.dtype == code:
            return Stored(dtype, array)
    hint = "; text goes into a task's config or a result's meta" if array.dtype.kind in "SU" else ""
    raise MisuseError(f'the parameter "{name}" holds {array.dtype}, which a model cannot{hint}')


def for_script(tensors: Mapping[str, Stored], params: str) -> dict[str, Any]:
    """As the kind of arrays that the option `params` asks for."""
    as_torch = params == "torch" or (params == "auto" and "torch" in sys.modules)
    return {name: one.tensor() if as_torch else one.values() for name, one in tensors.items()}
