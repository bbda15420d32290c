"""Runs a Flower client as it is: a `ClientApp`, a `NumPyClient`, or a `client_fn`.

```python
from client_app import app
from muster.client import flower

flower.run(app, config={"lr": 0.1})
```
"""

from __future__ import annotations

import importlib
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from flwr.app import ConfigRecord, Context, Message, Metadata, MetricRecord, RecordDict
from flwr.client import Client, NumPyClient
from flwr.clientapp import ClientApp

from muster._flower import ROUND_KEY, arrays_of, id_of, numbers_in, record_of
from muster._link import MisuseError
from muster._params import flatten, natural_order
from muster._values import listed, seed_everything, without_split
from muster.client import FLModel, MetaKey, dataset, get_job_id, get_site_name
from muster.client._session import current, start

PART = "flower"
WEIGHT_KEYS = ("num-examples", "num_examples")
RECORDS = {"config": ConfigRecord, "metrics": MetricRecord}
Config = Mapping[str, Any]


def run(
    client: Any,
    config: Config | Callable[[int], Config] | None = None,
    run_config: Config | None = None,
    node_config: Config | None = None,
    initial: Any = None,
) -> None:
    """Answers tasks until the job ends.

    `config` is what a strategy would send, or a function from the round, counted from 1, to that. `run_config` and
    `node_config` add to those of the client's Context. `initial` is a state_dict or a list of arrays: the first model
    for `from_site`, and the order in which a NumPyClient gets named tensors.
    """
    session = start()
    app = _as_app(client)
    if any(getattr(mod, "__name__", "").startswith("secagg") for mod in app._mods):
        raise MisuseError("Flower's secure aggregation needs its server; take out the mod, and use secure_aggregation")
    first = None if initial is None else _arrays_of(initial)
    node = id_of(get_site_name())
    settings = {**_node_config(), **(node_config or {})}, {**_project_config(), **(run_config or {})}
    while (task := session.receive()) is not None:
        if session.task_name == "submit_model" and first is not None:
            session.send(FLModel(params=first))
            continue
        seed_everything(task.meta["seed"])
        saved = session.state.load(PART)
        context = Context(id_of(get_job_id()), node, settings[0], _records_from(saved), settings[1])
        number = (task.current_round or 0) + 1
        given = {ROUND_KEY: number, **task.meta, **((config(number) if callable(config) else config) or {})}
        answer = _ask_with_lists if app._call is not None else _ask_with_messages
        result = answer(app, context, _arrays_of(task.params, first), given)
        if isinstance(task.params, list) and result.params is not None:
            result.params = [result.params[name] for name in sorted(result.params, key=natural_order)]
        if saved or context.state:
            session.state.save(PART, _records_to(context.state))
        session.send(result)


def _as_app(client: Any) -> Any:
    if isinstance(client, ClientApp):
        return client
    if isinstance(client, (NumPyClient, Client)):
        return ClientApp(client_fn=lambda context: client.to_client())
    if not callable(client) or isinstance(client, type):
        raise MisuseError(f"run() takes a ClientApp, a NumPyClient or a client_fn, not a {type(client).__name__}")
    return ClientApp(client_fn=client)


def _node_config() -> dict[str, Any]:
    """The executor's dataset by dotted keys, and for a site named as in a simulation its partition."""
    config: dict[str, Any] = {"site": get_site_name()}
    if current().info["dataset"]:
        config |= {name.replace("#", "."): value for name, value in flatten(dataset(), {})}
    if numbered := re.fullmatch(r"site-([0-9]+)", get_site_name()):
        config |= {"partition-id": int(numbered[1]) - 1, "num-partitions": current().info["min_sites"]}
    return config


def _project_config() -> dict[str, Any]:
    """That of a pyproject.toml beside the script."""
    file = Path(sys.argv[0]).with_name("pyproject.toml")
    project = importlib.import_module("tomllib").loads(file.read_text("utf-8-sig")) if file.exists() else {}
    given = project.get("tool", {}).get("flwr", {}).get("app", {}).get("config", {})
    return {name.replace("#", "."): value for name, value in flatten(given, {})}


def _arrays_of(params: Any, order: Mapping[str, Any] | None = None) -> dict[str, Any]:
    arrays = arrays_of(params)
    if order is None or not arrays:
        return arrays
    if odd := sorted(arrays.keys() ^ order.keys()):
        raise MisuseError(f"only one of `initial` and the job's model has {listed(odd)}")
    return _InOrder({name: arrays[name] for name in order})


class _InOrder(dict[str, Any]):
    """Arrays whose order the script has given."""


def _call(app: Any, context: Any, kind: str, content: Any) -> Any:
    metadata = Metadata(context.run_id, "muster", 1, context.node_id, "", "", time.time(), 365 * 86400.0, kind)
    reply = app(Message(content=content, metadata=metadata), context)
    if reply.has_error():
        raise RuntimeError(reply.error.reason)
    return reply.content


def _result(params: Any, values: Mapping[str, Any]) -> FLModel:
    """Numbers are metrics, and a list of them is one for each place. Text goes into meta."""
    own = {name: value for name, value in values.items() if name not in WEIGHT_KEYS}
    meta = {name: value for name, value in own.items() if not numbers_in({name: value})}
    if weights := [values[name] for name in WEIGHT_KEYS if name in values]:
        meta[MetaKey.NUM_STEPS_CURRENT_ROUND] = weights[0]
    # A Flower strategy looks for the client's own names.
    keeps_names = params is not None or ROUND_KEY in (current().task or FLModel()).meta
    return FLModel(params=params, metrics=numbers_in(own) if keeps_names else without_split(numbers_in(own)), meta=meta)


def _ask_with_messages(app: Any, context: Any, arrays: dict[str, Any], config: Config) -> FLModel:
    task = current().task_name
    if task == "submit_model":
        raise MisuseError("a ClientApp has no first model, so give run() one as `initial`, or the job a file")
    reply = _call(app, context, task, RecordDict({"arrays": record_of(arrays), "config": ConfigRecord(dict(config))}))
    records = list(reply.array_records.values())
    if len(records) > 1:
        raise MisuseError(f"a reply can have one ArrayRecord, and this has {listed(list(reply.array_records))}")
    params = arrays_of(records[0]) if records and task != "evaluate" else None
    parts = [*reply.metric_records.values(), *reply.config_records.values()]
    return _result(params, {name: value for part in parts for name, value in part.items()})


def _ask_with_lists(app: Any, context: Any, arrays: dict[str, Any], config: Config) -> FLModel:
    """For a client with `fit` and `evaluate`, whose weights are a list."""
    common, records = map(importlib.import_module, ["flwr.common", "flwr.compat.common.recorddict_compat"])
    task, names = current().task_name, list(arrays)
    if len(names) > 1 and not isinstance(arrays, _InOrder) and not all(name.isdigit() for name in names):
        raise MisuseError(
            "a NumPyClient gets a list, and a file keeps no order; give run() the state_dict as `initial`"
        )
    parameters = common.ndarrays_to_parameters(list(arrays.values()))
    if task == "submit_model":
        asked = records.getparametersins_to_recorddict(common.GetParametersIns({}))
        reply = records.recorddict_to_getparametersres(_call(app, context, "get_parameters", asked), True)
    elif task == "evaluate":
        asked = records.evaluateins_to_recorddict(common.EvaluateIns(parameters, dict(config)), True)
        reply = records.recorddict_to_evaluateres(_call(app, context, "evaluate", asked))
    else:
        asked = records.fitins_to_recorddict(common.FitIns(parameters, dict(config)), True)
        reply = records.recorddict_to_fitres(_call(app, context, "train", asked), True)
    if reply.status.code != common.Code.OK:
        raise MisuseError(f'for the task "{task}": {reply.status.message}')
    if task == "evaluate":
        return _result(None, {**reply.metrics, "loss": reply.loss, "num-examples": reply.num_examples})
    weights = common.parameters_to_ndarrays(reply.parameters)
    if task == "submit_model":
        return FLModel(params=_arrays_of(weights))
    if len(weights) != len(names):
        raise MisuseError(f"fit() has returned {len(weights)} arrays, and the model has {len(names)}")
    params = {name: weights[place] for place, name in enumerate(names)}
    return _result(params, {**reply.metrics, "num-examples": reply.num_examples})


def _records_to(state: Any) -> dict[str, Any]:
    saved = {name: ("arrays", arrays_of(one)) for name, one in state.array_records.items()}
    for kind, records in [("config", state.config_records), ("metrics", state.metric_records)]:
        saved |= {name: (kind, dict(record)) for name, record in records.items()}
    return saved


def _records_from(saved: Mapping[str, Any] | None) -> Any:
    return RecordDict({name: RECORDS.get(kind, record_of)(values) for name, (kind, values) in (saved or {}).items()})
