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
