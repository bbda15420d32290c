"""A script's side of the exchange with its executor: a task, then a result, in turn."""

from __future__ import annotations

import difflib
import math
import re
import sys
import traceback
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from muster._arrays import Stored, for_script, store
from muster._link import Link, Message, MisuseError
from muster._memory import Inboxes, SharedFile
from muster._params import CONTROL_PREFIX, Received, flatten, natural_order, nest
from muster._state import State
from muster._values import listed, number, plain
from muster.client._model import AlgorithmConstants, FLModel, MetaKey, ModelName, ParamsType
from muster.client._scores import scored_rows
from muster.client._tied import wrap_load_state_dict

CONTROLS, CONTROL_CHANGES = AlgorithmConstants.SCAFFOLD_CTRL_GLOBAL, AlgorithmConstants.SCAFFOLD_CTRL_DIFF
# What other runtimes call a result's weight.
COUNT = re.compile(r"(num|n)[-_](examples|samples)")


def weight_in(meta: Mapping[str, Any]) -> float:
    key = MetaKey.NUM_STEPS_CURRENT_ROUND
    for given in map(str, meta) if key not in meta else ():
        if difflib.get_close_matches(given.upper(), [key], cutoff=0.85):
            raise MisuseError(f'meta has "{given}"; the result\'s weight must be spelt "{key}"')
    weight = float(number("the weight", meta.get(key, 1)))
    if not 0 <= weight < 2**53:
        raise MisuseError(f"{key} is the result's weight, and must be 0 or more")
    return weight


def calls_so_far() -> list[tuple[object, int]]:
    """Those that led to the caller. They are the same twice only if a loop has come round."""
    return [(frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe(2))]


class Session:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.info = link.ask("init")
        self.state = State(link, Path(self.info["scratch"], f"state-{link.rank}"))
        self.task_name = ""
        # The task that has yet to be answered, and its tensors.
        self.task: FLModel | None = None
        self.received = Received({}, False)
        self.steps: dict[str, int] = {}
        self.over = False
        # The private steps that no result has reported yet, by sample rate, noise multiplier and delta.
        self.private_steps: Counter[tuple[float, float, float]] = Counter()
        # Set by a patch that has left the task open: what to say if the script's loop comes round with no answer.
        self.unanswered = ""
        self._askers: set[str] = set()
        self._received_by: list[tuple[object, int]] = []
        self._controls: dict[str, Stored] = {}
        self._inboxes = Inboxes(3)
        self._offered: SharedFile | None = None
        self._outbox = SharedFile()

    def receive(self, timeout: float | None = None, asker: str = "") -> FLModel | None:
        """A rank other than 0 need not send, so there the same `asker`, asking again, means the next task."""
        if self.unanswered and asker == "is_running":
            raise MisuseError(self.unanswered)
        if self.link.rank > 0 and asker in self._askers:
            self.task = None
        if self.task is None and not self.over:
            self._await_task(timeout)
            self._received_by = calls_so_far()
        elif self.task is not None and self._received_by == calls_so_far():
            self._received_by = []
            print("warning: the loop has come round without send(), so it gets the same task again", file=sys.stderr)
        self._askers |= {asker} - {""}
        return self.task

    def _await_task(self, timeout: float | None) -> None:
        if self._offered is None:
            self._offered = self._inboxes.take()
            self.link.send("ready", self._offered.descriptor)
        message = self.link.receive("task", "end", timeout=timeout)
        if message is not None and message["type"] == "end":
            self.end()
        elif message is not None:
            self.task = self._open(message, self._offered.read(message["size"]))
            self._offered, self._askers = None, set()

    def _open(self, task: Message, given: dict[str, Stored]) -> FLModel:
        self.task_name = task["name"]
        tensors = {name: given[name] for name in sorted(given, key=natural_order)}
        controlled = [name for name in tensors if CONTROL_PREFIX + name in tensors]
        self._controls = {name: tensors.pop(CONTROL_PREFIX + name) for name in controlled}
        self.received = Received(tensors, watch=self.task_name == "evaluate")
        wrap_load_state_dict(lambda: self.received)
        meta = {"seed": task["seed"], **task["meta"]}
        if self.task_name == "submit_model":
            meta.setdefault("submit_model_name", ModelName.BEST_MODEL)
        if self._controls:
            zeros = {name: Stored(one.dtype, np.zeros_like(one.array)) for name, one in tensors.items()}
            copies = {name: Stored(one.dtype, one.array.copy()) for name, one in self._controls.items()}
            meta[CONTROLS] = self._as_params(zeros | copies)
        return FLModel(
            params=self._as_params(tensors),
            current_round=max(task["round"] - 1, 0),
            total_rounds=task["rounds"],
            meta=meta,
        )

    def _as_params(self, tensors: dict[str, Stored]) -> Any:
        return nest(for_script(tensors, self.info["params"]))

    def send(self, model: FLModel) -> None:
        if not isinstance(model, FLModel):
            raise MisuseError(f"send() takes an FLModel, not a {type(model).__name__}")
        if self.link.rank == 0:
            if self.task is None:
                twice = "send() was called twice for one task"
                raise MisuseError(twice if self.task_name else "send() needs a task: call receive() first")
            self._send(model)
        self.task, self.unanswered, self._controls = None, "", {}

    def _send(self, model: FLModel) -> None:
        weight = weight_in(model.meta)
        meta = {str(key): plain(value) for key, value in model.meta.items() if key not in (CONTROLS, CONTROL_CHANGES)}
        warnings: list[str] = []
        result: Message = {
            "samples": math.ceil(weight),
            "metrics": {str(name): number(name, value) for name, value in (model.metrics or {}).items()},
            "meta": {key: value for key, value in meta.items() if value is not None},
            "withheld": [],
            "warnings": warnings,
            **({} if weight.is_integer() else {"weight": weight}),
        }
        if dropped := [key for key, value in meta.items() if value is None and model.meta.get(key, 0) is not None]:
            warnings.append(f"puts {listed(dropped)} into meta, where only text and finite numbers are sent")
        if MetaKey.NUM_STEPS_CURRENT_ROUND not in meta and (counts := [key for key in meta if COUNT.fullmatch(key)]):
            warnings.append(f"puts {listed(counts)} into meta, but weighs 1 without {MetaKey.NUM_STEPS_CURRENT_ROUND}")
        if model.optimizer_params is not None:
            warnings.append("sends optimizer_params, which nothing uses; save_state() keeps them at the site")

        memory = None
        has_rows = any(part is not None for part in (model.scores, model.labels, model.subgroups))
        if has_rows and self.task_name != "evaluate":
            warnings.append('sends scores in another task than "evaluate", where nothing uses them')
        if self.task_name == "evaluate":
            if has_rows:
                tensors, categories = scored_rows(model)
                self._outbox.write(tensors)
                result |= {"custom": True, "difference": False, "subgroups": categories}
                memory = self._outbox.descriptor
            elif not model.metrics and weight > 0:
                raise MisuseError('the result of the task "evaluate" needs metrics, or scores and labels')
            if model.params is not None and self.received.differ_from(model.params):
                warnings.append('changes the model in the task "evaluate", so it may be training on it; ask is_train()')
        elif model.params is not None:
            result |= self._write_params(model, weight > 0, warnings)
            result["record_noise"] = [
                {"rate": rate, "multiplier": multiplier, "delta": delta, "steps": steps}
                for (rate, multiplier, delta), steps in self.private_steps.items()
            ]
            self.private_steps.clear()
            memory = self._outbox.descriptor
        elif self.task_name == "submit_model" or (self.task_name == "train" and weight > 0):
            raise MisuseError(f'the result of the task "{self.task_name}" needs params')
        self.state.send()
        self.link.send("result", memory, **result)

    def _write_params(self, model: FLModel, counts: bool, warnings: list[str]) -> Message:
        difference = model.params_type == ParamsType.DIFF
        tensors = self.received.fit(model.params, difference)
        if self.task_name not in ("train", "submit_model") and not tensors.keys() & self.received.dtypes.keys():
            # Such as counts that a strategy has asked for. They are no change to the model.
            self._outbox.write(tensors)
            return {"custom": True, "difference": False}
        withheld = [name for name in self.received.dtypes if name not in tensors]
        if slips := [name for name in withheld if name not in self.received.unused]:
            warnings.append(f"leaves {listed(slips)} out of its results, so that this site does not change them")
        if self._controls and counts and CONTROL_CHANGES not in model.meta:
            raise MisuseError(
                f'with scaffold, a result needs the change to its control variates in meta["{CONTROL_CHANGES}"]'
            )
        changes = dict(flatten(model.meta.get(CONTROL_CHANGES, {}), self.received.dtypes))
        if self._controls and (unknown := [name for name in changes if name not in self.received.dtypes]):
            raise MisuseError(f'meta["{CONTROL_CHANGES}"] has {listed(unknown)}, which the model has not')
        if counts and (slips := [name for name in self._controls if name not in changes and name not in withheld]):
            warnings.append(f'leaves {listed(slips)} out of meta["{CONTROL_CHANGES}"], so scaffold does not correct it')
        for name, control in self._controls.items():
            if name not in changes or name in withheld:
                withheld.append(CONTROL_PREFIX + name)
                continue
            values = store(name, changes[name]).values() + (0 if difference else control.values())
            tensors[CONTROL_PREFIX + name] = store(name, values).fitted(name, control.dtype)
        self._outbox.write(tensors)
        return {"custom": False, "difference": difference, "withheld": withheld}

    def end(self) -> None:
        self.task, self.over = None, True


_started: Session | None = None


def start() -> Session:
    global _started
    if Link.current is None:
        raise MisuseError(
            "init() works only in the processes that a job's `python` executor starts; try `muster simulate`, and "
            'for several processes the executor\'s "processes"'
        )
    _started = _started or Session(Link.current)
    return _started


def current() -> Session:
    if _started is None:
        raise MisuseError("the script must call init() first")
    return _started
