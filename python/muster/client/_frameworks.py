"""What the ways in for Lightning, Transformers and Flower share."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from muster._link import MisuseError
from muster._values import listed
from muster.client._model import FLModel
from muster.client._session import CONTROLS, current
from muster.client._tied import completed, place_of


def without_ties(state: Mapping[str, Any]) -> dict[str, Any]:
    """A tied weight keeps its first name, as in a file."""
    first: dict[Any, str] = {}
    return {
        name: value
        for name, value in state.items()
        if not hasattr(value, "data_ptr") or first.setdefault(place_of(value), name) == name
    }


def tensors_of(task: FLModel) -> dict[str, Any]:
    torch = importlib.import_module("torch")
    return {name: torch.as_tensor(value) for name, value in task.params.items()}


def require_same_names(own: Mapping[str, Any], given: Mapping[str, Any], strict: bool) -> None:
    unknown, lacking = [name for name in given if name not in own], [name for name in own if name not in given]
    if unknown and (strict or len(unknown) == len(given)):
        raise MisuseError(f"the job's model has {listed(unknown)}, which the script's has not; it has {listed([*own])}")
    if lacking and strict:
        raise MisuseError(
            f"the job's model lacks {listed(lacking)}; load_state_dict_strict=False keeps them at the site"
        )


class Tasks:
    """Finds the task for a call of a patched trainer. One turn of the script's loop deals with one task."""

    def __init__(self) -> None:
        self._trained_on: object = None

    def for_call(self, trains: bool) -> FLModel | None:
        """None if this turn's task has its answer. A script that never asks for a task gets one each time it trains."""
        session = current()
        if not session.task_name or (trains and self._trained_on is session.received):
            session.receive()
        if session.task is not None and CONTROLS in session.task.meta:
            raise MisuseError(
                "a patched trainer does not apply scaffold; take that out of the job, or use the plain API"
            )
        if trains:
            self._trained_on = session.received
        return session.task


class Layers:
    """Loads a task into a network. What the job's model lacks stays at the site, from round to round."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._local: list[str] = []

    def load(self, network: Any, params: dict[str, Any]) -> None:
        own, given = network.state_dict(), completed(network, params, current().received)
        require_same_names(own, given, self._strict)
        self._local = [name for name in own if name not in given]
        kept = (current().state.load("local layers") if self._local else None) or {}
        network.load_state_dict({**kept, **given}, strict=self._strict)

    def shared(self, network: Any) -> dict[str, Any]:
        """Saves the local ones, and returns the rest."""
        own = network.state_dict()
        if self._local:
            current().state.save("local layers", {name: own.pop(name) for name in self._local})
        return dict(own)
