"""NVFlare's two decorators, which receive and send for a function whose first parameter is the task's FLModel."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from muster._link import MisuseError
from muster.client._model import FLModel
from muster.client._session import current

Function = Callable[..., Any]

# What `evaluate` has found of the task that is open, for `train` to send, or None if it has answered that task itself.
_scored: list[dict[str, Any] | None] = []


def _call(function: Function, task: FLModel, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The task takes the place of whatever the caller has given as the first parameter."""
    options.pop(next(iter(inspect.signature(function).parameters)), None)
    return function(task, *arguments[1:], **options)


def evaluate(function: Function | None = None) -> Function:
    """For a function that returns metrics, or one number, which is named "score". Call it before `train`'s."""
    if function is None:
        return evaluate

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        task = current().receive()
        if task is None:
            return None
        found = _call(function, task, arguments, options)
        metrics = dict(found) if isinstance(found, Mapping) else {"score": found}
        _scored[:] = [metrics if current().task_name == "train" else None]
        if _scored[0] is None:
            current().send(FLModel(metrics=metrics))
        return found

    return wrapper


def train(function: Function | None = None) -> Function:
    """For a function that returns the result's FLModel. It is not called for a task that `evaluate` has answered."""
    if function is None:
        return train

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        metrics = _scored.pop() if _scored else {}
        task = None if metrics is None and current().task is None else current().receive()
        if task is None:
            return None
        if current().task_name == "evaluate":
            raise MisuseError('the task "evaluate" needs a function with @flare.evaluate, called before this one')
        result = _call(function, task, arguments, options)
        if isinstance(result, FLModel):
            result.metrics = {**(result.metrics or {}), **(metrics or {})}
        current().send(result)
        return result

    return wrapper
