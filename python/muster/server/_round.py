"""What a server's script can know and do in a round. Nothing of it counts until the round is committed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Union

import numpy as np

from muster._arrays import Stored, for_script, store
from muster._link import Message, MisuseError
from muster._state import State
from muster._values import listed, number, plain
from muster.server._channel import Channel, Params, are_same, describe, stored
from muster.server._results import Result, Results

Config = Mapping[str, Any]
# A task's part may be a function of a site's name, to give each site its own.
PerSiteParams = Union[Params, Callable[[str], Params], None]
PerSiteConfig = Union[Config, Callable[[str], Config], None]


class Step:
    """What an aggregator's script can know of its round."""

    # So that assigning to a misspelt name is an error.
    __slots__ = ("_channel", "_model", "_part", "_shapes", "_state", "number", "rounds", "seed")

    def __init__(self, channel: Channel, call: Message) -> None:
        # From 1, of `rounds`.
        self.number: int = call["round"]
        self.rounds: int = call["rounds"]
        # Python, NumPy and PyTorch have been seeded with it.
        self.seed: int = call["seed"]
        self._channel = channel
        self._part = f"of the {call['kind']} {call['controller']}"
        self._state: dict[str, Any] | None = None
        self._model = channel.fetch("model")
        self._shapes = {name: tuple(values.shape) for name, values in self._model.items()}

    @property
    def state(self) -> dict[str, Any]:
        """Arrays, numbers and text, in any nesting, that commit with the model. Empty at first."""
        if self._state is None:
            self._state = State(self._channel.link).load(self._part) or {}
        return self._state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        if not isinstance(state, dict):
            raise MisuseError(f"the state must be a dictionary, and this is {describe(state)}")
        self._state = state

    def _save_state(self) -> None:
        if self._state is not None:
            state = State(self._channel.link)
            state.save(self._part, self._state)
            state.send()

    def _as_next_model(self, model: Any) -> dict[str, Stored]:
        """It must have the names and shapes of the job's model, if there is one yet."""
        tensors = stored(model, self._shapes)
        if lacking := [name for name in self._shapes if name not in tensors]:
            raise MisuseError(f"the next model lacks {listed(lacking)}")
        for name, one in tensors.items() if self._shapes else ():
            if name not in self._shapes:
                raise MisuseError(f'the next model has a tensor "{name}", which the job\'s model has not')
            if one.array.shape != self._shapes[name]:
                shape, wanted = list(one.array.shape), list(self._shapes[name])
                raise MisuseError(f'the next model\'s tensor "{name}" has shape {shape}, and must have {wanted}')
        return tensors


class Round(Step):
    """One attempt at one round. A task whose quorum is not met ends it, and the server tries the round again."""

    __slots__ = ("_assigned", "_trained", "sites")

    def __init__(self, channel: Channel, call: Message) -> None:
        super().__init__(channel, call)
        # The job's, in order of name.
        self.sites: list[str] = call["sites"]
        self._assigned = self._trained = False

    @property
    def model(self) -> Params:
        """Starts as the committed model. Change it, or assign the next one."""
        return self._model

    @model.setter
    def model(self, model: Any) -> None:
        tensors = self._as_next_model(model)
        is_flat = isinstance(model, Mapping) and model.keys() == tensors.keys()
        self._model = dict(model) if is_flat else for_script(tensors, self._channel.arrays)
        self._assigned = True

    def _warn_of_lost_training(self) -> None:
        if not self._trained or not self._shapes or self._assigned or self._state is not None:
            return
        if are_same(self._model, self._channel.fetch("model"), self._shapes):
            self.warn("the sites have trained in a round in which the script did not change round.model")

    def broadcast(
        self,
        task: str,
        params: PerSiteParams = None,
        config: PerSiteConfig = None,
        *,
        sites: Iterable[str] | None = None,
        cohort: int | None = None,
        quorum: int | None = None,
        grace: float | None = None,
        timeout: float | None = None,
        only_metrics: bool = False,
    ) -> Results:
        """Gives a task to many sites at once. The keywords replace the controller's options; times are in seconds.

        `config` arrives in the task's meta. `only_metrics` says that the results have no tensors, and so no masks.
        """
        rules = {"cohort": cohort, "quorum": quorum, "grace": grace, "timeout": timeout}
        return self._run("broadcast", task, params, config, sites, rules, only_metrics)

    def send(
        self,
        task: str,
        params: PerSiteParams = None,
        config: PerSiteConfig = None,
        *,
        site: str | None = None,
        timeout: float | None = None,
        only_metrics: bool = False,
    ) -> Result:
        """Gives a task to one site: by default, the first that asks for one."""
        sites = None if site is None else [site]
        return self._run("send", task, params, config, sites, {"timeout": timeout}, only_metrics)[0]

    def relay(
        self,
        task: str,
        params: Params | None = None,
        config: PerSiteConfig = None,
        *,
        sites: Iterable[str] | None = None,
        quorum: int | None = None,
        timeout: float | None = None,
    ) -> Results:
        """Gives a task to one site after another, each with the params of the one before. `timeout` is for each."""
        if callable(params) and not hasattr(params, "state_dict"):
            raise MisuseError("in a relay each site gets the params of the one before, so they cannot be a function")
        return self._run("relay", task, params, config, sites, {"quorum": quorum, "timeout": timeout}, False)

    def _run(
        self,
        verb: str,
        task: str,
        params: Any,
        config: Any,
        sites: Iterable[str] | None,
        rules: Mapping[str, Any],
        only_metrics: bool,
    ) -> Results:
        if not isinstance(task, str):
            raise MisuseError(f'{verb}() takes the name of a task first, as in "train", and not {describe(task)}')
        chosen = [] if sites is None else self._known(sites)
        order = _rules_for(rules, len(chosen or self.sites))
        params_of = params if callable(params) and not hasattr(params, "state_dict") else lambda _: params
        config_of = config if callable(config) else lambda _: config
        # What several sites share crosses once. The objects are kept, so that no other can get their id.
        given: dict[int, tuple[int, Any]] = {}

        def share(site: str) -> Message:
            own, entries = params_of(site), _entries_of(config_of(site))
            if own is not None and id(own) not in given:
                reply = self._channel.ask("params", self._channel.outgoing(stored(own, self._shapes)))
                given[id(own)] = (reply["place"], own)
            return {"params": None if own is None else given[id(own)][0], "config": entries}

        differs = params_of is params or config_of is config
        each = {site: share(site) for site in chosen or self.sites} if differs else {}
        order |= next(iter(each.values())) if differs else share("")
        order |= {"verb": verb, "name": task, "sites": chosen, "each": each, "only_metrics": bool(only_metrics)}
        reply = self._channel.ask("task", **order)
        self._trained |= task == "train"
        masked_with = len(reply["results"]) if reply["masked"] else 0
        return Results((Result(self._channel, told, masked_with) for told in reply["results"]), reply["failures"])

    def _known(self, sites: Iterable[str]) -> list[str]:
        chosen, known = [sites] if isinstance(sites, str) else list(sites), set(self.sites)
        if strangers := [str(site) for site in chosen if site not in known]:
            raise MisuseError(f"{listed(strangers)} is not among the job's sites, which are {listed(self.sites)}")
        if not chosen or len(set(chosen)) < len(chosen):
            raise MisuseError("`sites` must name at least one site, and none twice")
        return chosen

    def record(self, group: str, metrics: Mapping[str, Any] | Iterable[Result]) -> None:
        """Records numbers under a group such as "test". Of results, it records each site's metrics and their pool."""
        if isinstance(metrics, Mapping):
            texts = {str(name): number(name, value) for name, value in metrics.items()}
            self._channel.ask("record", group=str(group), metrics=texts)
            return
        results: list[Any] = list(metrics) if isinstance(metrics, Iterable) else [metrics]
        if not all(isinstance(result, Result) for result in results):
            raise MisuseError(f"record() takes numbers by name, or a task's results, and not {describe(metrics)}")
        self._channel.ask("record", group=str(group), numbers=[result._number for result in results])

    def has_executor(self, task: str) -> bool:
        """Whether any of the job's sites can answer this task."""
        return bool(self._channel.ask("has_executor", task=str(task))["answer"])

    def save_file(self, path: str, contents: str | bytes) -> None:
        """Adds a file to the result folder, or replaces one that an earlier round has added."""
        data = np.frombuffer(contents.encode() if isinstance(contents, str) else contents, np.uint8)
        self._channel.ask("file", self._channel.outgoing({"contents": store(str(path), data)}), path=str(path))

    def warn(self, sentence: str) -> None:
        """Adds to the warnings of the job's status and summary, once however often it is given."""
        self._channel.ask("warn", text=str(sentence)[:1000])

    def finish_early(self) -> None:
        """Makes this the controller's last round."""
        self._channel.ask("finish")


def _entries_of(config: Any) -> dict[str, Any]:
    if not isinstance(config or {}, Mapping):
        raise MisuseError(f"a task's config must be a dictionary, and this is {describe(config)}")
    entries = {str(key): plain(value) for key, value in (config or {}).items()}
    if odd := [key for key, value in entries.items() if value is None]:
        raise MisuseError(f"a config can hold only text, flags and finite numbers, and {listed(odd)} is none of them")
    return entries


def _rules_for(rules: Mapping[str, Any], sites: int) -> Message:
    """Counts as they are, and times in milliseconds. None leaves one to the controller's options."""
    order = dict.fromkeys(["cohort", "quorum", "grace", "timeout"])
    for key, given in rules.items():
        value, is_count = plain(given), key in ("cohort", "quorum")
        if given is None:
            continue
        if is_count and not (isinstance(value, int) and 1 <= value <= sites):
            raise MisuseError(f"`{key}` must be a count from 1 to {sites}, the sites that can be asked, not {given!r}")
        if not is_count and not (isinstance(value, (int, float)) and 0 <= value < 1e9):
            raise MisuseError(f"`{key}` must be a number of seconds, not {given!r}")
        order[key] = int(value) if is_count else round(1000 * value)
        sites = value if key == "cohort" else sites
    return order
