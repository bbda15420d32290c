"""What the adapters for Flower's clients and for its strategies share."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord

from muster._arrays import store
from muster._params import flatten

# A Flower strategy's tasks have this key in their config.
ROUND_KEY = "server-round"


def id_of(name: str) -> int:
    """Flower knows nodes and runs by numbers."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7], "little")


def arrays_of(params: Any) -> dict[str, Any]:
    """A list's arrays are named by their places, as Flower names them."""
    if isinstance(params, ArrayRecord):
        return {name: array.numpy() for name, array in params.items()}
    named = params if isinstance(params, Mapping) else {str(place): item for place, item in enumerate(params)}
    return {name: store(name, value).values() for name, value in flatten(named, {})}


def record_of(arrays: Mapping[str, Any]) -> Any:
    return ArrayRecord({name: Array(np.asarray(array)) for name, array in arrays.items()})


def numbers_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are numbers. A list of numbers is one for each place."""
    numbers: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, list) and all(isinstance(item, (int, float)) for item in value):
            numbers |= {f"{name}/{place}": item for place, item in enumerate(value)}
        elif isinstance(value, (int, float, np.number)):
            numbers[name] = value
    return numbers
