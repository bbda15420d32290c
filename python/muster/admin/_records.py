"""What the commands print, with types. `json` has all of it, also what has no field here."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

Metrics = dict[str, dict[str, float]]
"""By group, such as "test", and by name. One that is undefined is NaN."""


@dataclass(frozen=True)
class Record:
    json: dict[str, Any] = field(repr=False, compare=False)


Kind = TypeVar("Kind", bound=Record)


def with_nan(groups: Mapping[str, Mapping[str, float | None]]) -> Metrics:
    return {
        group: {name: math.nan if value is None else value for name, value in metrics.items()}
        for group, metrics in groups.items()
    }


def typed(kind: type[Kind], json: dict[str, Any]) -> Kind:
    values = {**json, "json": json, "metrics": with_nan(json.get("metrics", {}))}
    return kind(**{one.name: values[one.name] for one in dataclasses.fields(kind) if one.name in values})


@dataclass(frozen=True)
class JobSummary(Record):
    """A line of `muster job list`. `round` counts those that are committed."""

    id: str
    name: str
    state: str
    round: int
    rounds: int
    reason: str
    submitter: str
    submitted: str


@dataclass(frozen=True)
class JobStatus(JobSummary):
    metrics: Metrics
    warnings: list[str]
    # What each site has spent.
    privacy: dict[str, Any]


@dataclass(frozen=True)
class Attempt(Record):
    """One attempt at a round. `result` is "ok" or "failed". `sequence` counts the rounds of all controllers."""

    controller: int
    round: int
    sequence: int
    attempt: int
    result: str
    reason: str
    duration_ms: float
    metrics: Metrics


@dataclass(frozen=True)
class JobCheck(Record):
    name: str
    rounds: int
    # The "files" that are job code, and the "digest" that approves them.
    code: dict[str, Any]
    left_behind: list[str]
    # The types that only a site's plugins have.
    unchecked: list[str]
    # What would leave the site that was asked about, as sentences by its name.
    leaves: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Site(Record):
    """A site, or by its `role` an edge."""

    name: str
    org: str
    role: str
    state: str
    via: str
    version: str
    last_heard_s: int
    jobs: list[str]
    devices: list[str]
    plugins: list[dict[str, Any]]
    trouble: str


@dataclass(frozen=True)
class Server(Record):
    name: str
    role: str
    state: str
    sites: int
    address: str
    version: str
    last_heard_s: int


@dataclass(frozen=True)
class Certificate(Record):
    name: str
    role: str
    org: str
    expires: str
    state: str
