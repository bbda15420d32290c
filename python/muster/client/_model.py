from __future__ import annotations

import enum
from typing import Any


class ParamsType(str, enum.Enum):
    FULL = "FULL"
    DIFF = "DIFF"


class MetaKey:
    NUM_STEPS_CURRENT_ROUND = "NUM_STEPS_CURRENT_ROUND"
    INITIAL_METRICS = "initial_metrics"
    CURRENT_ROUND = "current_round"
    TOTAL_ROUNDS = "total_rounds"
    JOB_ID = "job_id"
    SITE_NAME = "site_name"


class AlgorithmConstants:
    SCAFFOLD_CTRL_GLOBAL = "scaffold_c_global"
    SCAFFOLD_CTRL_DIFF = "scaffold_c_diff"


class ModelName:
    BEST_MODEL = "best_model"
    FINAL_MODEL = "final_model"


class NPConstants:
    NUMPY_KEY = "numpy_key"


class FLModel:
    """A task's model, or a result. `current_round` counts from 0. `optimizer_params` never leave the site.

    Nor do an evaluation's `scores`, `labels` and `subgroups`, which go by row: the site makes sums of them.
    """

    def __init__(
        self,
        params_type: ParamsType | str | None = None,
        params: Any = None,
        optimizer_params: Any = None,
        metrics: dict[str, Any] | None = None,
        start_round: int | None = 0,
        current_round: int | None = None,
        total_rounds: int | None = None,
        meta: dict[str, Any] | None = None,
        scores: Any = None,
        labels: Any = None,
        subgroups: dict[str, Any] | None = None,
    ) -> None:
        self.params_type = None if params_type is None and params is None else ParamsType(params_type or "FULL")
        self.params = params
        self.optimizer_params = optimizer_params
        self.metrics = metrics
        self.start_round = start_round
        self.current_round = current_round
        self.total_rounds = total_rounds
        self.meta = {} if meta is None else meta
        self.scores = scores
        self.labels = labels
        self.subgroups = subgroups

    def __repr__(self) -> str:
        tensors = len(self.params or ())
        return f"FLModel(round {self.current_round}, {tensors} tensors, metrics={self.metrics}, meta={self.meta})"
