"""Saves and restores what a Flower strategy keeps in its attributes, since it has no other place for its state."""

from __future__ import annotations

import collections
import contextlib
import json
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, MetricRecord
from flwr.common import Parameters
from flwr.server.strategy import Strategy as ListStrategy
from flwr.serverapp.strategy import Strategy

from muster._arrays import Stored, is_array
from muster._flower import arrays_of, record_of
from muster._state import encode

COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, collections.deque)}
MAPPINGS = {"ConfigRecord": ConfigRecord, "MetricRecord": MetricRecord, "dict": dict}


def freeze(value: Any) -> tuple[str, Any]:
    """Its kind, and its contents as a round's state can hold them. Raises TypeError for any other object."""
    if value is None or isinstance(value, (int, float, str, bytes, np.generic)):
        return "plain", value
    if isinstance(value, Array):
        return "Array", value.numpy()
    if is_array(value):
        return "plain", value
    if isinstance(value, ArrayRecord):
        return "ArrayRecord", arrays_of(value)
    if isinstance(value, Parameters):
        return "Parameters", (value.tensors, value.tensor_type)
    for name, kind in MAPPINGS.items():
        if isinstance(value, kind):
            return name, [(freeze(key), freeze(item)) for key, item in value.items()]
    if COLLECTIONS.get(type(value).__name__) is type(value):
        return type(value).__name__, [freeze(item) for item in value]
    raise TypeError


def thaw(frozen: tuple[str, Any]) -> Any:
    kind, contents = frozen
    if kind in MAPPINGS:
        return MAPPINGS[kind]({thaw(key): thaw(item) for key, item in contents})
    if kind in COLLECTIONS:
        return COLLECTIONS[kind](map(thaw, contents))
    if kind == "Parameters":
        return Parameters(*contents)
    return record_of(contents) if kind == "ArrayRecord" else Array(contents) if kind == "Array" else contents


def freeze_attribute(value: Any) -> tuple[str, Any]:
    """An attribute may also be an object that can be given its state back, such as an optimizer."""
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return "state_dict", value.state_dict()
    if isinstance(value, (np.random.Generator, np.random.RandomState)):
        return "generator", getattr(value, "bit_generator", value).__getstate__()
    return ("random", value.getstate()) if isinstance(value, random.Random) else freeze(value)


def restore_attribute(owner: Any, name: str, frozen: tuple[str, Any]) -> None:
    """A collection that is there already is filled again, so that a defaultdict stays one."""
    kind, contents = frozen
    present: Any = getattr(owner, name, None)
    if kind == "state_dict":
        present.load_state_dict(contents)
    elif kind == "generator":
        getattr(present, "bit_generator", present).__setstate__(contents)
    elif kind == "random":
        present.setstate(contents)
    elif kind == "dict" and type(present) in (collections.defaultdict, collections.Counter, collections.OrderedDict):
        present.clear()
        present.update(thaw(frozen))
    elif kind == "deque" and isinstance(present, collections.deque):
        setattr(owner, name, collections.deque(thaw(frozen), present.maxlen))
    else:
        setattr(owner, name, thaw(frozen))


def attributes_of(owner: Any, path: str = "") -> Iterator[tuple[str, Any, str]]:
    """The path, the owner and the name of each. Those of a strategy that it wraps count as its own."""
    for name, value in list(vars(owner).items()):
        if isinstance(value, (Strategy, ListStrategy)):
            yield from attributes_of(value, f"{path}{name}.")
        else:
            yield path + name, owner, name


def text_of(frozen: Any) -> str | None:
    """None if it holds arrays."""
    tensors: dict[str, Stored] = {}
    text = json.dumps(encode(frozen, tensors, "the strategy's state"))
    return None if tensors else text


class Attributes:
    """Settings that never change are not saved, so a clone of the job can have others."""

    def __init__(self, holder: Any) -> None:
        self._holder = holder
        self._first: dict[str, Any] = {}
        self._first_texts: dict[str, str | None] = {}
        for path, owner, name in attributes_of(holder):
            self._first[path] = getattr(owner, name)
            with contextlib.suppress(TypeError):
                self._first_texts[path] = text_of(freeze_attribute(self._first[path]))

    def save(self) -> dict[str, Any]:
        """Those that may have changed, by path. One that cannot be saved is None."""
        saved: dict[str, Any] = {}
        for path, owner, name in attributes_of(self._holder):
            value = getattr(owner, name)
            try:
                frozen = freeze_attribute(value)
            except TypeError:
                if path in self._first_texts or value is not self._first.get(path):
                    saved[path] = None
                continue
            if self._first_texts.get(path) is None or self._first_texts[path] != text_of(frozen):
                saved[path] = frozen
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        for path, frozen in saved.items():
            *steps, name = path.split(".")
            owner = self._holder
            for step in steps:
                owner = getattr(owner, step)
            if frozen is None:
                # A strategy that needs it then fails, rather than going on from its first value.
                vars(owner).pop(name, None)
            else:
                restore_attribute(owner, name, frozen)
