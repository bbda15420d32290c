"""Lets a training script take part in a federation. The names are those of NVFlare's Client API.

```python
import muster.client as flare

flare.init()
while flare.is_running():
    network.load_state_dict(flare.receive().params)
    train(network)
    flare.send(flare.FLModel(params=network.state_dict()))
```
"""

from __future__ import annotations

import enum
import glob
import os
import sys
from pathlib import Path
from typing import Any

from muster._link import MisuseError, TaskAborted
from muster._values import number
from muster.client._decorators import evaluate, train
from muster.client._model import AlgorithmConstants, FLModel, MetaKey, ModelName, NPConstants, ParamsType
from muster.client._session import current, start

FLMetaKey = MetaKey

__all__ = [
    "AlgorithmConstants",
    "AnalyticsDataType",
    "FLMetaKey",
    "FLModel",
    "MetaKey",
    "MisuseError",
    "ModelName",
    "NPConstants",
    "ParamsType",
    "TaskAborted",
    "clear",
    "dataset",
    "evaluate",
    "get_config",
    "get_job_id",
    "get_site_name",
    "get_task_name",
    "init",
    "is_evaluate",
    "is_running",
    "is_submit_model",
    "is_train",
    "load_state",
    "log",
    "receive",
    "save_state",
    "send",
    "shutdown",
    "state_dir",
    "system_info",
    "train",
]


class AnalyticsDataType(enum.Enum):
    SCALAR = "SCALAR"
    SCALARS = "SCALARS"
    METRIC = "METRIC"
    METRICS = "METRICS"
    PARAMETER = "PARAMETER"
    PARAMETERS = "PARAMETERS"
    TAG = "TAG"
    TAGS = "TAGS"
    TEXT = "TEXT"


def init(rank: int | str | None = None, config_file: str | None = None) -> None:
    """Connects to the site. Neither argument is needed: under torchrun, each process knows its rank."""
    start()


def is_running() -> bool:
    """Waits for a task, and returns False if the job has ended instead."""
    return current().receive(None, "is_running") is not None


def receive(timeout: float | None = None) -> FLModel | None:
    """The task's model, until a result is sent. None once the job has ended, or after `timeout` seconds."""
    return current().receive(timeout, "receive")


def send(model: FLModel, clear_cache: bool = True) -> None:
    """Answers the task. The script may change the tensors as soon as this returns. `clear_cache` has no effect."""
    current().send(model)


def clear() -> None:
    """Has no effect: a task's memory is used again once the script holds none of its tensors."""


def load_state() -> Any:
    """What save_state() was given for the last result that counted. None at first."""
    return current().state.load("own")


def save_state(state: Any) -> None:
    """Call it before send(). It copies tensors, arrays, numbers and text, in any nesting, to commit with the round."""
    if current().task is None and not current().over:
        raise MisuseError(
            "save_state() must come between receive() and send(), since the state commits with the result"
        )
    current().state.save("own", state)


def state_dir() -> Path:
    """A folder with the files of the last result that counted. What it holds at each send() commits with the round."""
    return current().state.folder()


def get_task_name() -> str:
    """Of the task that was last received."""
    return current().task_name


def is_train() -> bool:
    return get_task_name() == "train"


def is_evaluate() -> bool:
    return get_task_name() == "evaluate"


def is_submit_model() -> bool:
    return get_task_name() == "submit_model"


def system_info() -> dict[str, Any]:
    """The site and the job, with the `device` and `threads` of site.yml."""
    info = {key: current().info[key] for key in ("site_name", "job_id", "job_name", "device", "threads")}
    if info["device"] == "auto":
        info["device"] = "cuda" if _has_gpu() else "cpu"
    if info["device"] == "cuda" and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        info["device"] = f"cuda:{current().link.rank}"
    return info


def _has_gpu() -> bool:
    if "torch" in sys.modules:
        return bool(sys.modules["torch"].cuda.is_available())
    return bool(glob.glob("/dev/nvidia[0-9]*")) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def get_config() -> dict[str, Any]:
    """The same as system_info(): a script has no settings but its arguments."""
    return system_info()


def get_site_name() -> str:
    return str(system_info()["site_name"])


def get_job_id() -> str:
    return str(system_info()["job_id"])


def dataset(name: str | None = None) -> dict[str, Any]:
    """A dataset's entry in site.yml, with absolute paths and any holdout made. By default, the executor's `dataset`."""
    name = name or current().info["dataset"]
    if not name:
        raise MisuseError('dataset() needs a name, or the executor a "dataset"')
    reply = current().link.ask("dataset", name=name)
    if "error" in reply:
        raise MisuseError(reply["error"])
    return dict(reply["entry"])


def log(key: str, value: Any, data_type: AnalyticsDataType = AnalyticsDataType.SCALAR, **options: Any) -> None:
    """Reports a point of a curve at `global_step` or `step`, or a mapping of points. Text goes to the job's log."""
    session, kind = current(), data_type.name
    if session.link.rank > 0:
        return
    if kind in ("SCALARS", "METRICS"):
        for name, each in value.items():
            log(f"{key}/{name}" if kind == "SCALARS" else name, each, **options)
    elif kind in ("SCALAR", "METRIC"):
        step = options.get("global_step", options.get("step"))
        session.steps[key] = session.steps.get(key, -1) + 1 if step is None else int(step)
        session.link.send("point", name=str(key), value=number(key, value), step=session.steps[key])
    else:
        print(f"{key}: {value}")


def shutdown() -> None:
    """Takes no further task. Before the job's end, the site thereby leaves it."""
    if current().link.rank == 0:
        current().link.send("shutdown")
    current().end()
