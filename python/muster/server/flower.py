"""Runs a Flower strategy as it is, whether from `flwr.serverapp.strategy` or from `flwr.server.strategy`.

```python
from flwr.serverapp.strategy import FedAvgM
from muster.server import flower

run_round = flower.adapt(FedAvgM(server_momentum=0.9), train_config={"lr": 0.1})
```
"""

from __future__ import annotations

import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from flwr import common
from flwr.app import ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.server.client_manager import SimpleClientManager
from flwr.server.strategy import Strategy as ListStrategy
from flwr.serverapp.strategy import Strategy
from flwr.supercore.task_identity import TaskIdentity

from muster._flower import ROUND_KEY, arrays_of, id_of, numbers_in, record_of
from muster._link import MisuseError
from muster._values import listed, without_split
from muster.server._attributes import Attributes, attributes_of
from muster.server._channel import Params, describe
from muster.server._results import Result, Results
from muster.server._round import Config, Round


def adapt(
    strategy: Any,
    train_config: Config | None = None,
    evaluate_config: Config | None = None,
    evaluate_fn: Callable[[int, Any], Any] | None = None,
    initial: Any = None,
    split: str = "val",
) -> Callable[[Round], None]:
    """Returns the script's `run_round`. What the strategy keeps in its attributes commits with each round.

    The two configs and `evaluate_fn` are those of the strategy's `start`. `initial` is a state_dict, an ArrayRecord or
    a list of arrays: the first model of a job that has none, and the order in which the strategy gets named tensors.
    The sites score the model on `split`.
    """
    if not isinstance(strategy, (Strategy, ListStrategy)):
        raise MisuseError(f"adapt() takes a Flower strategy, such as FedAvg(), and not {describe(strategy)}")
    # A strategy may change its configs from round to round, so they are saved with it.
    held = types.SimpleNamespace(
        strategy=strategy,
        train_config=ConfigRecord(dict(train_config or {})),
        evaluate_config=ConfigRecord(dict(evaluate_config or {})),
    )
    attributes, first = Attributes(held), None if initial is None else arrays_of(initial)
    kind = _WithMessages if isinstance(strategy, Strategy) else _WithLists
    restored = False

    def run_round(round: Round) -> None:
        nonlocal restored
        if not restored:
            attributes.restore(round.state.get("flower", {}))
        restored = True
        _require_sites(held, round)
        kind(round, held, first, evaluate_fn, split).run()
        saved = round.state["flower"] = attributes.save()
        if lost := [path for path, frozen in saved.items() if frozen is None]:
            round.warn(
                f"the strategy's {listed(lost)} cannot be saved, so after a crash it must set that before it reads it; "
                "arrays, records, numbers, text, and lists and dictionaries of those can be"
            )

    return run_round


def _require_sites(held: Any, round: Round) -> None:
    """Flower would wait for more, and none can join in the middle of a round."""
    for _, owner, name in attributes_of(held):
        if (
            name.startswith("min_")
            and name.endswith(("_nodes", "_clients"))
            and getattr(owner, name) > len(round.sites)
        ):
            raise MisuseError(
                f"the strategy's {name} is {getattr(owner, name)}, and the job's sites number {len(round.sites)}; set "
                "sites.min in job.yml"
            )


def _weight_of(result: Result) -> float:
    return int(result.weight) if result.weight.is_integer() else result.weight


class _FlowerRound:
    """One round of Flower's loop: training, evaluation at the sites, and evaluation at the server."""

    def __init__(
        self, round: Round, held: Any, first: Params | None, evaluate_fn: Callable[..., Any] | None, split: str
    ) -> None:
        self.round, self.held, self.strategy = round, held, held.strategy
        self.evaluate_fn, self.split = evaluate_fn, split
        if first and not round.model:
            round.model = first
        if first and (odd := sorted(first.keys() ^ round.model.keys())):
            raise MisuseError(f"only one of `initial` and the job's model has {listed(odd)}")
        self.names = list(first or round.model)

    def run(self) -> None:
        self.train()
        if self.round.has_executor("evaluate"):
            self.evaluate()
        self.record("server", self.evaluate_here())

    def train(self) -> None:
        raise NotImplementedError

    def evaluate(self) -> None:
        raise NotImplementedError

    def evaluate_here(self) -> Config | None:
        raise NotImplementedError

    def in_order(self, params: Params) -> Params:
        arrays = arrays_of(params)
        return {name: arrays.pop(name) for name in self.names if name in arrays} | arrays

    def ask(self, task: str, shares: Mapping[str, tuple[Any, Config]], read: Callable[[Any], Params]) -> Results:
        """`shares` has each site's arrays, in the form that `read` takes, and its config."""
        if not shares:
            return Results()
        usual = {ROUND_KEY: self.round.number, **({"split": self.split} if task == "evaluate" else {})}
        distinct = {id(arrays): arrays for arrays, _ in shares.values()}
        params = {key: read(arrays) for key, arrays in distinct.items()}
        configs = {site: {**usual, **config} for site, (_, config) in shares.items()}
        one = next(iter(shares))
        if len(params) == 1 and all(config == configs[one] for config in configs.values()):
            results = self.round.broadcast(task, params[id(shares[one][0])], configs[one], sites=shares)
        else:
            results = self.round.broadcast(
                task, lambda site: params[id(shares[site][0])], lambda site: configs[site], sites=shares
            )
        if task == "evaluate" and results:
            self.round.record(self.split, results)
        return results

    def record(self, group: str, metrics: Config | None) -> None:
        if numbers := numbers_in(metrics or {}):
            self.round.record(group, numbers if group == "train" else without_split(numbers))


class _WithMessages(_FlowerRound):
    """For `flwr.serverapp.strategy`. It is its own Grid, as far as a strategy needs one."""

    def get_node_ids(self) -> list[int]:
        return [id_of(site) for site in self.round.sites]

    def send_and_receive(self, messages: Iterable[Any], *, timeout: float | None = None) -> list[Any]:
        sites = dict(zip(self.get_node_ids(), self.round.sites))
        by_task: dict[str, dict[str, Any]] = {}
        for message in messages:
            site = sites.get(message.metadata.dst_node_id)
            own = by_task.setdefault(message.metadata.message_type, {})
            if site is None or site in own:
                raise MisuseError("the strategy must address each message to another one of grid.get_node_ids()")
            own[site] = message
        replies = []
        for task, sent in by_task.items():
            shares = {site: self.share_of(message.content) for site, message in sent.items()}
            results = self.ask(task, shares, lambda record: arrays_of(record or {}))
            replies += [Message(self.content_of(task, one), reply_to=sent[one.site]) for one in results.one_at_a_time()]
            replies += [Message(Error(0, cause), reply_to=sent[site]) for site, cause in results.failures.items()]
        return replies

    @staticmethod
    def share_of(content: Any) -> tuple[Any, Config]:
        records = list(content.array_records.values())
        if len(records) > 1:
            raise MisuseError(f"a message can have one ArrayRecord, and this has {listed(list(content.array_records))}")
        parts = [*content.metric_records.values(), *content.config_records.values()]
        return records[0] if records else None, {key: value for part in parts for key, value in part.items()}

    def content_of(self, task: str, result: Result) -> Any:
        weight_key = getattr(self.strategy, "weighted_by_key", "num-examples")
        records = {"metrics": MetricRecord({weight_key: _weight_of(result), **result.metrics})}
        if task != "evaluate" and result.params:
            records[getattr(self.strategy, "arrayrecord_key", "arrays")] = record_of(self.in_order(result.params))
        return RecordDict({**records, "config": ConfigRecord(result.meta)})

    def arrays(self) -> Any:
        return record_of(self.in_order(self.round.model))

    def train(self) -> None:
        if not self.names:
            raise MisuseError("the strategy needs a first model: give the job a `model`, or adapt() one as `initial`")
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
        messages = self.strategy.configure_train(self.round.number, self.arrays(), self.held.train_config, self)
        arrays, metrics = self.strategy.aggregate_train(self.round.number, self.send_and_receive(messages))
        if arrays is not None:
            self.round.model = arrays_of(arrays)
        self.record("train", metrics)

    def evaluate(self) -> None:
        messages = self.strategy.configure_evaluate(self.round.number, self.arrays(), self.held.evaluate_config, self)
        self.record(self.split, self.strategy.aggregate_evaluate(self.round.number, self.send_and_receive(messages)))

    def evaluate_here(self) -> Config | None:
        return self.evaluate_fn(self.round.number, self.arrays()) if self.evaluate_fn else None


class _Client:
    """As much of a ClientProxy as a strategy uses."""

    def __init__(self, site: str) -> None:
        self.cid, self.node_id = site, id_of(site)
        self.properties: dict[str, Any] = {}


class _WithLists(_FlowerRound):
    """For `flwr.server.strategy`, whose models are lists of arrays."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.clients = SimpleClientManager()
        for site in self.round.sites:
            self.clients.register(_Client(site))

    def parameters(self, params: Params) -> Any:
        return common.ndarrays_to_parameters(list(self.in_order(params).values()))

    def named(self, parameters: Any) -> Params:
        """Arrays beyond the model's, as SCAFFOLD sends them, are named by their places."""
        arrays = common.parameters_to_ndarrays(parameters)
        return {self.names[place] if place < len(self.names) else str(place): one for place, one in enumerate(arrays)}

    def begin(self) -> None:
        """The strategy may go on from its own first model, so that must be the job's."""
        given = self.strategy.initialize_parameters(self.clients)
        first = {} if given is None else self.named(given)
        if not self.names and not first:
            raise MisuseError("the strategy needs a first model: give it initial_parameters, or the job a `model`")
        if not self.names:
            self.round.model, self.names = first, list(first)
        model = self.in_order(self.round.model)
        if first and not (first.keys() == model.keys() and all(np.array_equal(first[k], model[k]) for k in model)):
            raise MisuseError(
                "the strategy's initial_parameters are not the job's model, or are in another order; take `model` out "
                "of job.yml, and give adapt() the state_dict as `initial` if the sites need its names"
            )

    def exchange(self, task: str, orders: list[tuple[Any, Any]], usual: Config) -> tuple[Results, list[Any]]:
        shares = {client.cid: (order.parameters, {**usual, **order.config}) for client, order in orders}
        results = self.ask(task, shares, self.named)
        return results, [RuntimeError(f"{site}: {cause}") for site, cause in results.failures.items()]

    def train(self) -> None:
        if "flower" not in self.round.state:
            self.begin()
        number, fine = self.round.number, common.Status(common.Code.OK, "")
        orders = self.strategy.configure_fit(number, self.parameters(self.round.model), self.clients)
        if not orders:
            return
        results, failures = self.exchange("train", orders, self.held.train_config)
        replies = [
            (
                self.clients.all()[one.site],
                common.FitRes(fine, self.parameters(one.params), _weight_of(one), {**one.meta, **one.metrics}),
            )
            for one in results.one_at_a_time()
        ]
        parameters, metrics = self.strategy.aggregate_fit(number, replies, failures)
        if parameters is not None:
            self.round.model = self.named(parameters)
        self.record("train", metrics)

    def evaluate(self) -> None:
        number, fine = self.round.number, common.Status(common.Code.OK, "")
        orders = self.strategy.configure_evaluate(number, self.parameters(self.round.model), self.clients)
        if not orders:
            return
        results, failures = self.exchange("evaluate", orders, self.held.evaluate_config)
        replies = []
        for one in results:
            values = {**one.meta, **one.metrics}
            if "loss" not in values:
                raise MisuseError(f'the strategy needs the metric "loss" of an evaluation, and {one.site} has none')
            reply = common.EvaluateRes(fine, values.pop("loss"), _weight_of(one), values)
            replies.append((self.clients.all()[one.site], reply))
        loss, metrics = self.strategy.aggregate_evaluate(number, replies, failures)
        self.record(self.split, {"loss": loss, **metrics})

    def evaluate_here(self) -> Config | None:
        if self.evaluate_fn:
            raise MisuseError("a strategy of flwr.server.strategy takes its evaluate_fn itself, rather than adapt()")
        scores = self.strategy.evaluate(self.round.number, self.parameters(self.round.model))
        return None if scores is None else {"loss": scores[0], **scores[1]}
