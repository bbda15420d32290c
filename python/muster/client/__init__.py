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
from typing import Any

from muster._link import Link, MisuseError, TaskAborted
from muster.client._model import FLModel, MetaKey, ParamsType
from muster.client._session import Session, number

__all__ = [
    "AnalyticsDataType",
    "FLModel",
    "MetaKey",
    "MisuseError",
    "ParamsType",
    "TaskAborted",
    "dataset",
    "get_job_id",
    "get_site_name",
    "get_task_name",
    "init",
    "is_evaluate",
    "is_running",
    "is_submit_model",
    "is_train",
    "log",
    "receive",
    "send",
    "shutdown",
    "system_info",
]

_started: Session | None = None


class AnalyticsDataType(enum.Enum):
    SCALAR = "SCALAR"
    SCALARS = "SCALARS"
    METRIC = "METRIC"
    METRICS = "METRICS"
    PARAMETER = "PARAMETER"
    PARAMETERS = "PARAMETERS"
    TEXT = "TEXT"


def _current() -> Session:
    if _started is None:
        raise MisuseError("the script must call init() first")
    return _started


def init(rank: int | str | None = None, config_file: str | None = None) -> None:
    """Connects to the site. Only the script's own process can, so `rank` must be 0. `config_file` is not read."""
    global _started
    if Link.current is None or int(rank or 0) != 0:
        raise MisuseError(
            "init() works only in the process that a job's `python` executor starts; try `muster simulate`"
        )
    _started = _started or Session(Link.current)


def is_running() -> bool:
    """Waits for a task, and returns False if the job has ended instead."""
    return receive() is not None


def receive(timeout: float | None = None) -> FLModel | None:
    """The task's model, until a result is sent. None once the job has ended, or after `timeout` seconds."""
    return _current().receive(timeout)


def send(model: FLModel, clear_cache: bool = True) -> None:
    """Answers the task. The script may change the tensors as soon as this returns. `clear_cache` has no effect."""
    _current().send(model)


def get_task_name() -> str:
    """Of the task that was last received."""
    return _current().task_name


def is_train() -> bool:
    return get_task_name() == "train"


def is_evaluate() -> bool:
    return get_task_name() == "evaluate"


def is_submit_model() -> bool:
    return get_task_name() == "submit_model"


def system_info() -> dict[str, Any]:
    """The site and the job, with the `device` and `threads` of site.yml."""
    return {key: _current().info[key] for key in ("site_name", "job_id", "job_name", "device", "threads")}


def get_site_name() -> str:
    return str(system_info()["site_name"])


def get_job_id() -> str:
    return str(system_info()["job_id"])


def dataset(name: str | None = None) -> dict[str, Any]:
    """A dataset's entry in site.yml, with absolute paths. By default, that of the executor's `dataset`."""
    name = name or _current().info["dataset"]
    if not name:
        raise MisuseError('dataset() needs a name, or the executor a "dataset"')
    reply = _current().link.ask("dataset", name=name)
    if "error" in reply:
        raise MisuseError(reply["error"])
    entry: dict[str, Any] = {}
    for path, value in reply["entry"].items():
        *sections, key = path.split(".")
        place = entry
        for section in sections:
            place = place.setdefault(section, {})
        place[key] = value
    return entry


def log(key: str, value: Any, data_type: AnalyticsDataType = AnalyticsDataType.SCALAR, **options: Any) -> None:
    """Reports a point of a curve at `global_step` or `step`, or a mapping of points. Text goes to the job's log."""
    session, kind = _current(), data_type.name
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
    _current().link.send("shutdown")
    _current().end()
