"""Federates a `Trainer` of Hugging Face's Transformers, or a subclass. It has all of muster.client's names too.

```python
import muster.client.hf as flare

flare.patch(trainer)
while flare.is_running():
    trainer.train()
```
"""

from __future__ import annotations

import copy
import functools
import importlib
import sys
from collections.abc import Mapping
from typing import Any

from muster._link import MisuseError
from muster._values import seed_everything, without_split
from muster.client import *  # noqa: F403
from muster.client import FLModel, MetaKey, log
from muster.client._frameworks import Layers, Tasks, require_same_names, tensors_of, without_ties
from muster.client._session import current, start

PART = "transformers"
TIMINGS = ("_runtime", "_per_second", "_preparation_time")


def patch(
    trainer: Any,
    restore_state: bool = True,
    load_state_dict_strict: bool = True,
    params_scope: str = "auto",
    server_key_prefix: str | None = None,
    local_epochs: float | None = None,
    local_steps: int | None = None,
    stream_metrics: bool = False,
    test_dataset: Any = None,
) -> None:
    """Makes `train` and `evaluate` load the task's model and answer the task.

    The trainer's epochs or steps hold for each round. With `restore_state`, the optimizer goes on from round to round,
    also through a crash, and the learning rate's schedule spans the job. `params_scope` is "adapter" for a PEFT model's
    adapter alone, "model" for all weights, or "auto". `stream_metrics` sends what the trainer logs as curves.
    """
    start()
    if params_scope not in ("auto", "adapter", "model"):
        raise MisuseError('params_scope must be "auto", "adapter" or "model"')
    if trainer.model_init is not None:
        raise MisuseError("a Trainer with model_init would throw the task's model away; give it a model")
    if hasattr(trainer.train, "federates"):
        return
    if local_epochs is not None:
        trainer.args.num_train_epochs, trainer.args.max_steps = local_epochs, -1
    if local_steps is not None:
        trainer.args.max_steps = local_steps
    has_adapter = "peft" in sys.modules and isinstance(trainer.model, sys.modules["peft"].PeftModel)
    if params_scope == "adapter" and not has_adapter:
        raise MisuseError('params_scope="adapter" needs a PeftModel')
    weights = _Weights(
        trainer.model, has_adapter and params_scope != "model", load_state_dict_strict, server_key_prefix
    )
    _Patch(trainer, weights, restore_state, stream_metrics, test_dataset)


def _rows_in(dataset: Any) -> int:
    if isinstance(dataset, Mapping):
        return sum(map(_rows_in, dataset.values()))
    return len(dataset) if hasattr(dataset, "__len__") else 1


class _Weights:
    """The part of a model that is federated, under the names that `save_pretrained` gives it."""

    def __init__(self, model: Any, only_adapter: bool, strict: bool, prefix: str | None) -> None:
        self._model, self._strict, self._prefix = model, strict, prefix or ""
        self._peft = importlib.import_module("peft") if only_adapter else None
        self._layers = Layers(strict)

    def load(self, task: FLModel) -> None:
        params = {name.removeprefix(self._prefix): tensor for name, tensor in tensors_of(task).items()}
        if self._peft is None:
            self._layers.load(self._model, params)
            return
        require_same_names(self._peft.get_peft_model_state_dict(self._model), params, self._strict)
        self._peft.set_peft_model_state_dict(self._model, params)

    def params(self, first: bool = False) -> dict[str, Any]:
        if self._peft is not None:
            own = self._peft.get_peft_model_state_dict(self._model)
        else:
            own = without_ties(self._model.state_dict()) if first else self._layers.shared(self._model)
        return {self._prefix + name: tensor for name, tensor in own.items()}


class _Patch:
    def __init__(self, trainer: Any, weights: _Weights, restores: bool, streams: bool, test_dataset: Any) -> None:
        self._trainer, self._weights, self._restores, self._test_dataset = trainer, weights, restores, test_dataset
        self._given = trainer.optimizer, trainer.lr_scheduler
        self._first_state = copy.deepcopy(self._optimizer_state())
        self._tasks = Tasks()
        self._saved: dict[str, Any] = {}
        self._rounds = 1
        self._busy = False
        # Of the received model, to go with the round's result.
        self._scores: dict[str, Any] = {}
        self._plain = {name: getattr(trainer, name) for name in ("train", "evaluate", "create_scheduler")}
        for name in ("train", "evaluate"):
            setattr(trainer, name, functools.wraps(self._plain[name])(functools.partial(self._call, name)))
        trainer.train.federates = True
        trainer.create_scheduler = self._create_scheduler

        self._transformers = importlib.import_module("transformers")
        hooks = {"on_train_begin": lambda *_, **__: self._restore_optimizer()}
        if streams:
            hooks["on_log"] = lambda *_, **given: self._stream(given["logs"])
        trainer.add_callback(type("Federation", (self._transformers.TrainerCallback,), hooks)())

    def _call(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        call = functools.partial(self._plain[method], *arguments, **options)
        if self._busy:
            return call()
        self._busy = True
        try:
            return self._answer(method, call, options.get("eval_dataset", arguments[0] if arguments else None))
        finally:
            self._busy = False

    def _answer(self, method: str, call: Any, dataset: Any) -> Any:
        session = current()
        task = self._tasks.for_call(trains=method == "train")
        if task is not None and session.task_name == "submit_model":
            session.send(FLModel(params=self._weights.params(first=True)))
        elif task is not None:
            self._weights.load(task)
            seed_everything(task.meta["seed"])
            if session.task_name == "evaluate":
                is_asked_for = method == "evaluate" and task.meta.get("split", "val") == "val"
                scores = self._evaluate(task, call if is_asked_for else None, dataset if is_asked_for else None)
                if method == "evaluate":
                    return scores
            elif method == "train":
                return self._train(task, call)
            else:
                session.unanswered = f'the loop must call trainer.train(), to answer the task "{session.task_name}"'
                self._scores = call()
                return self._scores
        return call() if method == "evaluate" else self._transformers.trainer_utils.TrainOutput(0, float("nan"), {})

    def _evaluate(self, task: FLModel, call: Any, dataset: Any) -> Any:
        split, trainer = task.meta.get("split", "val"), self._trainer
        if dataset is None:
            dataset = {"train": trainer.train_dataset, "val": trainer.eval_dataset, "test": self._test_dataset}[split]
        if dataset is None:
            needs = "the Trainer needs an eval_dataset" if split == "val" else "patch() needs a test_dataset"
            raise MisuseError(f'the job scores the split "{split}", so {needs}')
        scores = call() if call is not None else self._plain["evaluate"](dataset)
        meta = {MetaKey.NUM_STEPS_CURRENT_ROUND: _rows_in(dataset)}
        current().send(FLModel(metrics=without_split(self._of_model(scores)), meta=meta))
        return scores

    @staticmethod
    def _of_model(scores: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in scores.items() if name != "epoch" and not name.endswith(TIMINGS)}

    def _train(self, task: FLModel, call: Any) -> Any:
        trainer, session = self._trainer, current()
        self._saved = session.state.load(PART) or {"steps": 0}
        self._rounds = max(task.total_rounds or 1, 1) if self._restores else 1
        trainer.optimizer, trainer.lr_scheduler = self._given

        output = call()
        optimizer = self._optimizer_state() if self._restores else {}
        session.state.save(PART, {**optimizer, "steps": self._saved["steps"] + output.global_step})
        metrics = {"loss": output.training_loss, **self._of_model(self._scores)}
        meta = {MetaKey.NUM_STEPS_CURRENT_ROUND: _rows_in(trainer.train_dataset)}
        session.send(FLModel(params=self._weights.params(), metrics=metrics, meta=meta))
        self._scores = {}
        return output

    def _create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        return self._plain["create_scheduler"](num_training_steps * self._rounds, optimizer)

    def _optimizer_parts(self) -> dict[str, Any]:
        trainer = self._trainer
        parts = {
            "optimizer": trainer.optimizer,
            "scheduler": trainer.lr_scheduler,
            "scaler": trainer.accelerator.scaler,
        }
        return {name: part for name, part in parts.items() if part is not None}

    def _optimizer_state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._optimizer_parts().items()}

    def _restore_optimizer(self) -> None:
        state = {**copy.deepcopy(self._first_state), **self._saved}
        for name, part in self._optimizer_parts().items():
            if name in state:
                part.load_state_dict(state[name])

    def _stream(self, logs: Mapping[str, Any]) -> None:
        step = self._saved.get("steps", 0) + self._trainer.state.global_step
        for name, value in self._of_model(logs).items():
            if self._trainer.is_in_train and isinstance(value, (int, float)):
                log(name, value, step=step)
