"""Imports a server's script, and calls its function whenever the server says so."""

from __future__ import annotations

import difflib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from muster._arrays import Stored
from muster._link import Link, Message, MisuseError
from muster._values import seed_everything
from muster.server._channel import Channel, stored
from muster.server._results import Result, Results
from muster.server._round import Round, Step

PARAMETERS = {"controller": "round", "aggregator": "model, results", "model": ""}


def serve(link: Link, script: str) -> None:
    channel, module = Channel(link), None
    link.send("ready")
    while call := link.receive("call"):
        channel.arrays = call["params"]
        # What the script draws as it is imported must not depend on the round in which it starts.
        if module is None:
            seed_everything(0)
            module = load(script)
        tensors = answer(channel, call, module)
        memory = channel.outgoing(tensors) if tensors else None
        del tensors
        link.send("done", memory, mapped=channel.still_mapped())


def load(script: str) -> ModuleType:
    # The job's folder stays as it was signed.
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location("__muster_script__", script)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def find_function(module: ModuleType, call: Message, shown: str) -> Callable[..., Any]:
    function = getattr(module, call["function"], None)
    if not callable(function):
        near = difflib.get_close_matches(call["function"], [name for name in vars(module) if name[0] != "_"], 1)
        hint = f'; it has "{near[0]}"' if near and near[0] != call["function"] else ""
        raise MisuseError(f"{shown} must define a function {call['function']}({PARAMETERS[call['kind']]}){hint}")
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise MisuseError(f"{call['function']}() of {shown} must be a plain function, with no async and no yield")
    return function  # type: ignore[no-any-return]


def answer(channel: Channel, call: Message, module: ModuleType) -> dict[str, Stored]:
    """Returns the next model."""
    shown = os.path.relpath(module.__file__ or "")
    function = find_function(module, call, shown)
    seed_everything(call["seed"])
    step = (Round if call["kind"] == "controller" else Step)(channel, call)
    arguments: list[Any] = [step] if isinstance(step, Round) else []
    if call["kind"] == "aggregator":
        parameters = inspect.signature(function).parameters.values()
        wants_step = sum(one.default is one.empty or one.name == "round" for one in parameters) > 2
        arguments = [step._model, Results(Result(channel, told) for told in call["results"]), step][: 2 + wants_step]
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise MisuseError(f"{call['function']}() of {shown} must take ({PARAMETERS[call['kind']]})") from None
    made = function(*arguments)
    # These faults show only now, so no line of the script is to blame.
    try:
        if isinstance(step, Round):
            if made is not None:
                raise MisuseError("what it returns is not used; assign the next model to round.model")
            made = step.model
        elif call["kind"] == "model" and not stored(made):
            raise MisuseError("the model has no tensors")
        tensors = step._as_next_model(made)
        step._save_state()
        if isinstance(step, Round):
            step._warn_of_lost_training()
    except MisuseError as error:
        raise MisuseError(f"after {call['function']}() of {shown}: {error}") from None
    return tensors
