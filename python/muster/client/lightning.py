"""Federates a Lightning `Trainer`. It has all of muster.client's names too.

```python
import muster.client.lightning as flare

flare.patch(trainer)
while flare.is_running():
    trainer.validate(module, data)
    trainer.fit(module, data)
```
"""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
import os
import statistics
import sys
import zlib
from collections.abc import Mapping
from typing import Any

from muster._link import MisuseError
from muster._values import seed_everything, without_split
from muster.client import *  # noqa: F403
from muster.client import AnalyticsDataType, FLModel, MetaKey, get_site_name, log
from muster.client._frameworks import Layers, Tasks, tensors_of, without_ties
from muster.client._session import current, start

PACKAGES = ("lightning.pytorch", "pytorch_lightning")
PART = "lightning"


def patch(
    trainer: Any, restore_state: bool = True, load_state_dict_strict: bool = True, update_fit_loop: bool = True
) -> None:
    """Makes `validate`, `test` and `fit` load the task's model and answer the task. `fit` trains for `train` alone.

    With `restore_state`, optimizers and schedulers go on from round to round, also through a crash. With
    `update_fit_loop`, `max_epochs` and `max_steps` hold for each round.
    """
    start()
    if (processes := int(os.environ.get("LOCAL_WORLD_SIZE", 1))) > trainer.world_size:
        raise MisuseError(f"the executor has {processes} processes, so give the Trainer devices={processes}")
    if not any(hasattr(callback, "federates") for callback in trainer.callbacks):
        _Patch(trainer, restore_state, load_state_dict_strict, update_fit_loop)


def logger() -> Any:
    """A Lightning logger whose curves reach the server."""

    def log_metrics(_self: Any, metrics: Mapping[str, Any], step: int | None = None) -> None:
        log("metrics", metrics, AnalyticsDataType.METRICS, step=step)

    def log_hyperparams(_self: Any, params: Any, *_arguments: Any, **_options: Any) -> None:
        log("params", params, AnalyticsDataType.PARAMETERS)

    start()
    package = next(sys.modules[name] for name in PACKAGES if name in sys.modules)
    members = {"name": "muster", "version": 0, "log_metrics": log_metrics, "log_hyperparams": log_hyperparams}
    return type("MusterLogger", (package.loggers.Logger,), members)()


def _rows_in(loaders: Any) -> int:
    """Batches stand in for the rows of a dataset that has no length."""
    if isinstance(loaders, (Mapping, list, tuple)):
        return sum(map(_rows_in, loaders.values() if isinstance(loaders, Mapping) else loaders))
    sized: list[Any] = [one for one in (getattr(loaders, "dataset", None), loaders) if hasattr(one, "__len__")]
    return len(sized[0]) if sized else 1


class _Patch:
    def __init__(self, trainer: Any, restores: bool, strict: bool, extends: bool) -> None:
        self._trainer, self._restores, self._extends = trainer, restores, extends
        self._layers = Layers(strict)
        self._per_round = trainer.max_epochs, trainer.max_steps
        self._first_progress = {name: copy.deepcopy(one.state_dict()) for name, one in self._trackers().items()}
        self._tasks = Tasks()
        self._saved: dict[str, Any] = {}
        self._seed = 0
        # Of the received model, to go with the round's result.
        self._scores: dict[str, Any] = {}
        self._plain = {name: getattr(trainer, name) for name in ("fit", "validate", "test", "predict")}
        for name, method in self._plain.items():
            setattr(trainer, name, functools.wraps(method)(functools.partial(self._call, name)))

        modules = [base.__module__ for base in type(trainer).__mro__]
        name = next(name for name in PACKAGES if any(module.startswith(name) for module in modules))
        self._package = importlib.import_module(name)
        hooks = {
            "federates": True,
            "on_fit_start": lambda *_: self._restore_optimizers(),
            "on_train_start": lambda *_: seed_everything(self._seed),
        }
        trainer.callbacks.append(type("Federation", (self._package.Callback,), hooks)())

    def _call(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        given = dict(inspect.signature(self._plain[method]).bind(*arguments, **options).arguments)
        session = current()
        task = self._tasks.for_call(trains=method == "fit")
        module = given.get("model") or self._trainer.lightning_module
        if module is not None and self._trainer.lightning_module is None:
            self._trainer.strategy.connect(module)
        if task is not None and module is not None:
            session.unanswered = f'nothing in the loop has answered the task "{session.task_name}"'
            if session.task_name == "submit_model":
                session.send(FLModel(params=without_ties(module.state_dict())))
            elif session.task_name == "evaluate":
                if (scores := self._evaluate(task, module, method, given)) is not None:
                    return scores
            elif method == "fit":
                return self._fit(task, module, given)
            elif method == "validate":
                scores = self._run("validate", task, module, given)
                self._scores = self._of_all_ranks(scores)
                return scores
        if method == "fit":
            return None
        # There is no checkpoint before this process has trained.
        if given.get("ckpt_path") == "best" and not getattr(self._trainer.checkpoint_callback, "best_model_path", ""):
            given = {**given, "ckpt_path": None, "model": module}
        return self._plain[method](**given)

    def _run(self, method: str, task: FLModel, module: Any, given: dict[str, Any]) -> Any:
        self._layers.load(module, tensors_of(task))
        # A datamodule that splits its rows at random then splits them alike in every call and round.
        seed_everything(zlib.crc32(get_site_name().encode()))
        return self._plain[method](**{**given, "model": module, "ckpt_path": None})

    def _evaluate(self, task: FLModel, module: Any, method: str, given: dict[str, Any]) -> Any:
        """Answers the task if this call has its data. Returns the scores if they are what the script has asked for."""
        split = task.meta.get("split", "val")
        if split not in ("val", "test"):
            raise MisuseError(f'a patched Trainer scores the splits "val" and "test", and not "{split}"')
        needed = "validate" if split == "val" else "test"
        if method != needed:
            values = [given.get(key) for key in ("datamodule", "dataloaders", "train_dataloaders")]
            data = next((one for one in values if isinstance(one, self._package.LightningDataModule)), None)
            loaders = given.get("val_dataloaders") if split == "val" else None
            is_overridden = self._package.utilities.model_helpers.is_overridden
            if loaders is None and not is_overridden(f"{split}_dataloader", data or module):
                current().unanswered = f'the job scores the split "{split}", so the loop must call trainer.{needed}()'
                return None
            given = {"datamodule": data, "dataloaders": loaders, "verbose": False}
        scores = self._run(needed, task, module, given)
        metrics = without_split(self._of_all_ranks(scores))
        rows = _rows_in(getattr(self._trainer, f"{split}_dataloaders"))
        current().send(FLModel(metrics=metrics, meta={MetaKey.NUM_STEPS_CURRENT_ROUND: rows}))
        return scores if method == needed else None

    def _of_all_ranks(self, scores: list[dict[str, float]]) -> dict[str, float]:
        """The mean over ranks, which have equal shares of the rows. Without `sync_dist`, each knows only its own."""
        own = {name: value for part in scores for name, value in part.items()}
        if self._trainer.world_size == 1:
            return own
        ranks = [own] * self._trainer.world_size
        sys.modules["torch"].distributed.all_gather_object(ranks, own)
        return {name: statistics.mean(rank[name] for rank in ranks if name in rank) for name in own}

    def _trackers(self) -> dict[str, Any]:
        loop = self._trainer.fit_loop
        return {
            "epochs": loop.epoch_progress,
            "batches": loop.epoch_loop.batch_progress,
            "scheduler": loop.epoch_loop.scheduler_progress,
            "automatic": loop.epoch_loop.automatic_optimization.optim_progress,
            "manual": loop.epoch_loop.manual_optimization.optim_step_progress,
        }

    def _stateful_callbacks(self) -> dict[str, Any]:
        """A checkpoint's state is of files that a restart may not find."""
        checkpoint = self._package.callbacks.Checkpoint
        return {one.state_key: one for one in self._trainer.callbacks if not isinstance(one, checkpoint)}

    def _fit(self, task: FLModel, module: Any, given: dict[str, Any]) -> None:
        trainer, session = self._trainer, current()
        self._seed, self._saved = task.meta["seed"] + trainer.global_rank, session.state.load(PART) or {}
        for name, tracker in self._trackers().items():
            tracker.load_state_dict(copy.deepcopy(self._saved.get("progress", self._first_progress)[name]))
        trainer.fit_loop.epoch_loop._batches_that_stepped = self._saved.get("logged", 0)
        epochs, steps = self._per_round
        if self._extends and epochs is not None and epochs > 0:
            trainer.fit_loop.max_epochs = trainer.current_epoch + epochs
        if self._extends and steps > 0:
            trainer.fit_loop.epoch_loop.max_steps = trainer.global_step + steps
        if self._saved:
            trainer.num_sanity_val_steps = 0

        steps_before = trainer.global_step
        self._run("fit", task, module, given)
        session.state.save(PART, self._state())
        weight = {MetaKey.NUM_STEPS_CURRENT_ROUND: (trainer.global_step - steps_before) * trainer.world_size}
        meta = {**weight, **getattr(module, "__fl_meta__", {})}
        session.send(FLModel(params=self._layers.shared(module), metrics=self._scores, meta=meta))
        self._scores = {}

    def _state(self) -> dict[str, Any]:
        trainer = self._trainer
        state = {
            "progress": {name: tracker.state_dict() for name, tracker in self._trackers().items()},
            "logged": trainer.fit_loop.epoch_loop._batches_that_stepped,
            "callbacks": {key: callback.state_dict() for key, callback in self._stateful_callbacks().items()},
        }
        if self._restores:
            state["optimizer_states"] = [trainer.strategy.optimizer_state(one) for one in trainer.optimizers]
            state["schedulers"] = [config.scheduler.state_dict() for config in trainer.lr_scheduler_configs]
            state["precision"] = trainer.precision_plugin.state_dict()
        return state

    def _restore_optimizers(self) -> None:
        trainer, saved = self._trainer, self._saved
        for key, callback in self._stateful_callbacks().items():
            if state := saved.get("callbacks", {}).get(key):
                callback.load_state_dict(state)
        if "optimizer_states" not in saved:
            return
        trainer.strategy.load_optimizer_state_dict(saved)
        for place, config in enumerate(trainer.lr_scheduler_configs):
            config.scheduler.load_state_dict(saved["schedulers"][place])
        if saved["precision"]:
            trainer.precision_plugin.load_state_dict(saved["precision"])
