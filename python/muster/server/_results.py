"""The sites' answers to one task."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex, overload

import numpy as np

from muster._arrays import for_script, is_whole, store
from muster._link import Message, MisuseError
from muster.server._channel import Channel, Params, are_same, stored


def added(name: str, total: Any, values: Any) -> Any:
    with np.errstate(over="ignore"):
        both = total + values
    if both.dtype.kind == "i" and np.any((both < total) != (values < 0)):
        raise MisuseError(f'the sum of "{name}" does not fit 64 bits')
    return both


class Result:
    """One site's answer. It can be read until the function that got it returns."""

    def __init__(self, channel: Channel, told: Message, masked_with: int = 0) -> None:
        """`masked_with` is the number of results in its masked sum, if it is in one."""
        self.site: str = told["site"]
        self.samples: int = told["samples"]
        # What the result weighs in a mean: its `samples`, unless the site has given a fraction.
        self.weight: float = told["weight"]
        self.metrics: dict[str, float] = {name: float(text) for name, text in told["metrics"].items()}
        self.meta: dict[str, Any] = told["meta"]
        # The task's tensors that the site has kept back. In `params` they are as it got them.
        self.withheld: list[str] = told["withheld"]
        self._channel, self._masked = channel, masked_with
        self._number: int = told["number"]
        self._is_sum: bool = told.get("is_sum", False)
        self._params: Params | None = None
        self._sent_weight = self.weight

    @property
    def params(self) -> Params:
        """The site's weights, also if it has sent their changes, and any other tensors. They are read on first use."""
        self._require_unmasked()
        if self._params is None:
            self._params = self._read()
        return self._params

    @params.setter
    def params(self, params: Params) -> None:
        self._require_unmasked()
        self._params = dict(params)

    def _require_unmasked(self) -> None:
        if self._masked:
            raise MisuseError(
                "under secure aggregation the server sees no single result; use the results' aggregate() or sum()"
            )

    def _read(self) -> Params:
        return self._channel.fetch("result", number=self._number)

    def _as_edited(self) -> Message:
        """Names it to the server, with whatever the script has changed."""
        order: Message = {"number": self._number, "weight": None, "params": None}
        if self.weight != self._sent_weight:
            if self._masked:
                raise MisuseError("a masked result's weight cannot change, since the site has applied it")
            if not 0 <= self.weight < 2**53:
                raise MisuseError(f"the weight of {self.site}'s result must be 0 or more, not {self.weight}")
            order["weight"] = float(self.weight)
        if self._params is not None and not are_same(self._params, self._read(), self._params):
            edited = self._channel.outgoing(stored(self._params, self._params))
            order["params"] = self._channel.ask("params", edited)["place"]
        return order

    def release(self) -> None:
        """Frees the memory of `params`, once the script holds none of them. Read again, they are as they were sent."""
        self._params = None

    def __repr__(self) -> str:
        return f"Result({self.site}, {self.samples} samples, metrics={self.metrics}, meta={self.meta})"


class Results(list[Result]):
    """In order of the sites' names, and for a relay in that of its visits. `Results(some)` makes a part of them."""

    def __init__(self, results: Iterable[Result] = (), failures: dict[str, str] | None = None) -> None:
        super().__init__(results)
        # Why each other site that was asked has no result here, as a quorum or its own policy allows.
        self.failures = failures or {}

    @overload
    def __getitem__(self, place: SupportsIndex) -> Result: ...
    @overload
    def __getitem__(self, place: slice) -> Results: ...
    def __getitem__(self, place: SupportsIndex | slice) -> Result | Results:
        return Results(super().__getitem__(place)) if isinstance(place, slice) else super().__getitem__(place)

    def one_at_a_time(self) -> Iterator[Result]:
        """Releases each result before it gives the next, so that memory does not grow with the number of sites."""
        for result in self:
            yield result
            result.release()

    def aggregate(self) -> Params:
        """What the controller's `aggregator` makes of the task's tensors: by default their weighted mean."""
        return self._first()._channel.fetch("aggregate", results=[result._as_edited() for result in self])

    def sum(self) -> Params:
        """Adds up the sites' tensors, with no weights, in 64 bits."""
        channel = self._first()._channel
        sums: Params = {}
        for result in self:
            if result._masked and not result._is_sum:
                raise MisuseError("these masked results change the task's params, so only aggregate() can read them")
            own = result._read() if result._params is None else result._params
            tensors = {name: store(name, value) for name, value in own.items() if name not in result.withheld}
            if result is not self[0] and not result._masked:
                self._require_alike(result, {name: one.array.shape for name, one in tensors.items()}, sums)
            for name, one in tensors.items():
                wide = "i8" if is_whole(one.dtype) else "c16" if one.dtype == "C64" else "f8"
                sums[name] = added(name, sums.get(name, 0), one.values().astype(wide))
        return for_script({name: store(name, total) for name, total in sums.items()}, channel.arrays)

    def _require_alike(self, result: Result, shapes: dict[str, tuple[int, ...]], sums: Params) -> None:
        for name in sorted(shapes.keys() | sums.keys()):
            own, usual = shapes.get(name, "none"), np.shape(sums[name]) if name in sums else "none"
            if own != usual:
                raise MisuseError(f'"{name}" has no sum: of it {result.site} sends {own}, and {self[0].site} {usual}')

    def _first(self) -> Result:
        if not self:
            raise MisuseError("there are no results")
        if self[0]._masked and len(self) != self[0]._masked:
            raise MisuseError("masked results can be read only all together")
        return self[0]
