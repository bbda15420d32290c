"""Numbers and text on their way between a script and Muster: metrics, meta and seeds."""

from __future__ import annotations

import math
import random
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from muster._link import MisuseError


def number(name: str, value: Any) -> str:
    """As text, since JSON has no NaN."""
    try:
        return repr(float(value.item() if hasattr(value, "item") else value))
    except (TypeError, ValueError, RuntimeError):
        raise MisuseError(f'"{name}" must be one number, not a {type(value).__name__}') from None


def plain(value: Any) -> Any:
    """None unless a result's meta can hold it."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    whole = isinstance(value, int) and -(2**63) <= value < 2**63
    return value if whole or isinstance(value, str) or (isinstance(value, float) and math.isfinite(value)) else None


def listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def seed_everything(seed: int) -> None:
    """With the task's seed, a task that is run again after a crash draws the same numbers."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def without_split(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """An evaluation's group names its split already, so "val_loss" becomes "loss"."""
    short = {re.sub(r"^(val|valid|eval|test)[_/]", "", name): value for name, value in metrics.items()}
    return short if len(short) == len(metrics) else dict(metrics)
