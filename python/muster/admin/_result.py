from __future__ import annotations

import functools
import json
import math
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from muster._arrays import Array
from muster._memory import parse_safetensors
from muster._params import natural_order
from muster.admin._command import MusterError, PathLike
from muster.admin._records import Attempt, Metrics, typed, with_nan


class JobResult:
    """A result folder. Without a `folder` it gets a temporary one, which goes when this object does."""

    def __init__(self, folder: PathLike | None, fill: Callable[[Path], object] | None = None) -> None:
        """`fill` writes the folder when it is first needed."""
        self._fill = fill
        self._folder = Path(tempfile.mkdtemp(prefix="muster-") if folder is None else folder).absolute()
        if folder is None:
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    @property
    def folder(self) -> Path:
        if self._fill is not None:
            self._fill(self._folder)
            self._fill = None
        return self._folder

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """summary.json."""
        return dict(json.loads(self._read("summary.json")))

    @property
    def state(self) -> str:
        return str(self.summary["state"])

    @property
    def metrics(self) -> Metrics:
        """The latest of each group."""
        return with_nan(self.summary["metrics"])

    @property
    def warnings(self) -> list[str]:
        return list(self.summary.get("warnings", []))

    @functools.cached_property
    def attempts(self) -> list[Attempt]:
        """Each attempt at each round, those that have failed too."""
        return [typed(Attempt, json.loads(line)) for line in self._read("rounds.jsonl").split("\n") if line]

    def history(self, group: str, by_site: bool = False) -> list[dict[str, Any]]:
        """A record for each round that has metrics of this group, as `pandas.DataFrame` takes them.

        Each has the "round" and the metrics. With `by_site` there is one for each "site", with that site's own.
        A download of a chosen round has the history up to that round.
        """
        records = []
        groups: set[str] = set()
        last = self.summary.get("chosen_round", math.inf)
        for attempt in (attempt for attempt in self.attempts if attempt.result == "ok" and attempt.sequence <= last):
            groups |= attempt.metrics.keys()
            for site, entry in attempt.json["sites"].items() if by_site else [(None, attempt.json)]:
                if metrics := with_nan(entry.get("metrics", {})).get(group):
                    place = {"round": attempt.sequence, **({"site": site} if by_site else {})}
                    records.append(place | {name + "_" * (name in place): value for name, value in metrics.items()})
        if not records and group not in groups:
            raise KeyError(f'the job has no metrics of "{group}"; it has {", ".join(sorted(groups)) or "none"}')
        return records

    def model(self, best: str | None = None) -> dict[str, Array]:
        """The last model as NumPy's arrays, or the best one by a split such as "val"."""
        file = self._file("model.safetensors" if best is None else f"best/{best}.safetensors")
        tensors = parse_safetensors(np.fromfile(file, np.uint8))
        return {name: tensors[name].values() for name in sorted(tensors, key=natural_order)}

    def _file(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise MusterError(f"the result folder {self.folder} has no {name}", 2)
        return self.folder / name

    def _read(self, name: str) -> str:
        return self._file(name).read_text("utf-8")

    def __repr__(self) -> str:
        return f"JobResult({self.summary['name']}: {self.state} after {self.summary['rounds']} rounds, {self.metrics})"
