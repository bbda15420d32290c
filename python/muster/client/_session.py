"""A script's side of the exchange with its executor: a task, then a result, in turn."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any

from muster._link import Link, Message, MisuseError
from muster.client._arrays import FLOATING, Array, Stored, store
from muster.client._memory import SharedFile
from muster.client._model import FLModel, MetaKey, ParamsType


def number(name: str, value: Any) -> str:
    """As text, since JSON has no NaN."""
    try:
        return repr(float(value.item() if hasattr(value, "item") else value))
    except (TypeError, ValueError, RuntimeError):
        raise MisuseError(f'"{name}" must be one number, not a {type(value).__name__}') from None


def is_plain(value: Any) -> bool:
    return isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value))


class Session:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.info = link.ask("init")
        self.task_name = ""
        self.steps: dict[str, int] = {}
        self._model: FLModel | None = None
        self._over = False
        self._inboxes: list[SharedFile] = []
        self._offered: SharedFile | None = None
        self._outbox = SharedFile()
        self._dtypes: dict[str, str] = {}
        self._counters: dict[str, Array] = {}

    def receive(self, timeout: float | None) -> FLModel | None:
        if self._model is not None or self._over:
            return self._model
        if self._offered is None:
            free = [inbox for inbox in self._inboxes if not inbox.in_use()]
            self._offered = free[0] if free else SharedFile()
            self._inboxes = [inbox for inbox in self._inboxes if inbox not in free][-2:] + [self._offered]
            self.link.send("ready", file=self._offered.path)
        message = self.link.receive("task", "end", timeout=timeout)
        if message is not None and message["type"] == "end":
            self.end()
        elif message is not None:
            self._model = self._open(message, self._offered.read(message["size"]))
            self._offered = None
        return self._model

    def _open(self, task: Message, tensors: dict[str, Stored]) -> FLModel:
        self.task_name = task["name"]
        self._dtypes = {name: one.dtype for name, one in tensors.items()}
        self._counters = {name: one.array.copy() for name, one in tensors.items() if one.dtype[0] in "IU"}
        as_torch = self.info["params"] == "torch" or (self.info["params"] == "auto" and "torch" in sys.modules)
        return FLModel(
            params={name: one.tensor() if as_torch else one.values() for name, one in tensors.items()},
            current_round=max(task["round"] - 1, 0),
            total_rounds=task["rounds"],
            meta={**task["meta"], "seed": task["seed"]},
        )

    def send(self, model: FLModel) -> None:
        if not isinstance(model, FLModel):
            raise MisuseError(f"send() takes an FLModel, not a {type(model).__name__}")
        if self._model is None:
            raise MisuseError(
                "send() was called twice for one task"
                if self.task_name
                else "send() needs a task: call receive() first"
            )
        weight = float(number("the weight", model.meta.get(MetaKey.NUM_STEPS_CURRENT_ROUND, 1)))
        if not 0 <= weight < 2**53:
            raise MisuseError(f"{MetaKey.NUM_STEPS_CURRENT_ROUND} must be a count, and cannot be negative")
        result: Message = {
            "samples": math.ceil(weight),
            "metrics": {str(name): number(name, value) for name, value in (model.metrics or {}).items()},
            "meta": {str(key): value for key, value in model.meta.items() if is_plain(value)},
            "withheld": [],
        }
        if model.params is None and self.task_name in ("train", "submit_model"):
            raise MisuseError(f'the result of the task "{self.task_name}" needs params')
        if not model.metrics and weight > 0 and self.task_name == "evaluate":
            raise MisuseError('the result of the task "evaluate" needs metrics')
        if model.params is not None and self.task_name != "evaluate":
            difference = model.params_type == ParamsType.DIFF
            tensors = self._fit(model.params, difference)
            self._outbox.write(tensors)
            withheld = [name for name in self._dtypes if name not in tensors]
            result.update(file=self._outbox.path, difference=difference, withheld=withheld)
        self.link.send("result", **result)
        self._model = None

    def _fit(self, params: Mapping[str, Any], difference: bool) -> dict[str, Stored]:
        """Gives the tensors the names and dtypes of the task's."""
        if not isinstance(params, Mapping) or not params:
            raise MisuseError("params must map names to tensors or arrays, as a state_dict does")
        tensors = {name: store(name, value) for name, value in params.items()}
        known = {one.array.ctypes.data for name, one in tensors.items() if name in self._dtypes}
        fitted = {}
        for name, one in tensors.items():
            if name not in self._dtypes and one.array.ctypes.data in known:
                continue  # a tied weight, which the model has under its other name
            if difference and name in self._counters:
                # Muster's differences hold the new values of integers.
                one = store(name, self._counters[name] + one.values()).cast(self._dtypes[name])
            fitted[name] = one.cast(self._dtypes[name]) if self._dtypes.get(name) in FLOATING else one
        return fitted

    def end(self) -> None:
        self._model, self._over = None, True
