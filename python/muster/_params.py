"""Between a script's `params` and a model's flat list of tensors."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from muster._arrays import Array, Stored, is_array, is_whole, store
from muster._link import MisuseError

# Joins the keys of nested params, such as Keras's lists of weights and Flax's trees, as in "dense#0".
JOINT = "#"
CONTROL_PREFIX = "control/"
EXTRA_STATE = "_extra_state"


def flatten(value: Any, known: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """A list of numbers is an array, and so is whatever has the name of a `known` tensor."""
    name = JOINT.join(path)
    if name.endswith(EXTRA_STATE) and not is_array(value):
        return
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from flatten(item, known, (*path, str(key)))
    elif isinstance(value, (list, tuple)) and name not in known and all(map(is_array, value)):
        for place, item in enumerate(value):
            yield from flatten(item, known, (*(path or ("",)), str(place)))
    else:
        yield name, value


def nest(tensors: dict[str, Any]) -> Any:
    """The way back. A level whose keys count from 0 is a list."""
    root: dict[str, Any] = {}
    for name, tensor in tensors.items():
        *levels, last = name.split(JOINT)
        place = root
        for level in levels:
            place = place.setdefault(level, {})
            if not isinstance(place, dict):
                return tensors
        if last in place:
            return tensors
        place[last] = tensor

    def listed(level: Any) -> Any:
        if not isinstance(level, dict):
            return level
        places = [str(place) for place in range(len(level))]
        return [listed(level[key]) for key in places] if set(level) == set(places) else inner(level)

    def inner(level: dict[str, Any]) -> dict[str, Any]:
        return {key: listed(item) for key, item in level.items()}

    return listed(root[""]) if list(root) == [""] else inner(root)


def natural_order(name: str) -> list[Any]:
    """Puts "2" before "10"."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def sample_of(tensor: Stored) -> bytes:
    values: Array = tensor.array.reshape(-1)
    return Stored(tensor.dtype, values[:: 1 + values.size // 256]).values().astype(np.complex64).tobytes()


class Received:
    """What a result must fit of a task's tensors. It keeps none of them, since their memory is used again."""

    def __init__(self, tensors: dict[str, Stored], watch: bool) -> None:
        self.dtypes = {name: one.dtype for name, one in tensors.items()}
        # Those that a network is known not to have, so that leaving them out is no slip.
        self.unused: set[str] = set()
        self._counters = {name: one.array.copy() for name, one in tensors.items() if one.dtype[0] in "IU"}
        self._samples = {name: sample_of(one) for name, one in tensors.items()} if watch else {}

    def fit(self, params: Any, difference: bool) -> dict[str, Stored]:
        """Gives the params the names and dtypes of the task's."""
        tensors = {name: store(name, value) for name, value in flatten(params, self.dtypes)}
        if not tensors or "" in tensors:
            raise MisuseError("params must map names to tensors or arrays, as a state_dict does")
        fitted = {}
        for name, one in tensors.items():
            if name not in self.dtypes:
                if not (self.dtypes and (name.endswith(EXTRA_STATE) or self._is_tied(one, tensors))):
                    fitted[name] = one
                continue
            if difference and name in self._counters and one.array.shape == self._counters[name].shape:
                # Muster's differences hold the new values of integers.
                change = one if is_whole(one.dtype) else one.fitted(name, "I64")
                sums = self._counters[name].astype(object) + change.array.astype(object)
                try:
                    one = Stored(self.dtypes[name], np.array(sums, self._counters[name].dtype))
                except OverflowError:
                    raise MisuseError(f'the change to "{name}" takes it out of its dtype\'s range') from None
            fitted[name] = one.fitted(name, self.dtypes[name])
        return fitted

    def _is_tied(self, one: Stored, tensors: dict[str, Stored]) -> bool:
        """Whether it is a weight that the model has under another name, or a copy of one."""
        return any(
            name in self.dtypes and other.dtype == one.dtype and np.array_equal(other.array, one.array)
            for name, other in tensors.items()
        )

    def differ_from(self, params: Any) -> bool:
        """By a sample of each tensor's values, and only if they were `watch`ed."""
        return any(
            name in self._samples and sample_of(store(name, value)) != self._samples[name]
            for name, value in flatten(params, self.dtypes)
        )
