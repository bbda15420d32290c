"""Curves that reach the server, and the TensorBoard files of the job's result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from muster.client import AnalyticsDataType, log


class SummaryWriter:
    def add_scalar(self, tag: str, scalar: Any, global_step: int | None = None, **_options: Any) -> None:
        log(tag, scalar, AnalyticsDataType.SCALAR, global_step=global_step)

    def add_scalars(
        self, tag: str, scalars: Mapping[str, Any], global_step: int | None = None, **_options: Any
    ) -> None:
        log(tag, scalars, AnalyticsDataType.SCALARS, global_step=global_step)

    def flush(self) -> None:
        """Points are never held back."""

    def close(self) -> None:
        """There is nothing to release."""


class WandBWriter:
    def log(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        log("metrics", metrics, AnalyticsDataType.METRICS, step=step)


class MLflowWriter:
    """Parameters, tags and text go to the job's log at the site."""

    def log_metric(self, key: str, value: Any, step: int | None = None) -> None:
        log(key, value, AnalyticsDataType.METRIC, step=step)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        log("metrics", metrics, AnalyticsDataType.METRICS, step=step)

    def log_param(self, key: str, value: Any) -> None:
        log(key, value, AnalyticsDataType.PARAMETER)

    def log_params(self, values: Mapping[str, Any]) -> None:
        log("params", values, AnalyticsDataType.PARAMETERS)

    def log_text(self, text: str, artifact_file_path: str) -> None:
        log(artifact_file_path, text, AnalyticsDataType.TEXT)

    def set_tag(self, key: str, tag: Any) -> None:
        log(key, tag, AnalyticsDataType.TAG)

    def set_tags(self, tags: Mapping[str, Any]) -> None:
        log("tags", tags, AnalyticsDataType.TAGS)
