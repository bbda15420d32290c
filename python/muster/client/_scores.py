"""Checks an evaluation's scores, labels and subgroups, and puts them into the form that the site takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from muster._arrays import Array, Stored, store
from muster._link import MisuseError
from muster.client._model import FLModel


def numbers(name: str, values: Any) -> Array:
    try:
        return store(name, values).values().astype(np.float64)
    except MisuseError:
        raise MisuseError(f"{name} must be an array of numbers, with the first class as 0") from None


def probabilities(scores: Array) -> Array:
    """As [rows, classes]. One number for a row is the probability of class 1."""
    if scores.ndim == 1 or scores.shape[1:] == (1,):
        scores = np.stack([1 - scores.ravel(), scores.ravel()], axis=1)
    if scores.ndim != 2:
        raise MisuseError(f"scores must have the shape [rows] or [rows, classes], and not {list(scores.shape)}")
    if not np.all((scores >= 0) & (scores <= 1)) or not np.allclose(scores.sum(axis=1), 1, atol=0.02):
        raise MisuseError("scores must be probabilities, with no NaN; put logits through a sigmoid or a softmax")
    return scores


def text_of(value: Any) -> str | None:
    """None for a missing value."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if value is None or str(value) in ("", "nan", "<NA>") else str(value)


def scored_rows(model: FLModel) -> tuple[dict[str, Stored], dict[str, list[str]]]:
    """The tensors, and for each of the subgroups the texts that its codes stand for."""
    if model.scores is None or model.labels is None:
        raise MisuseError("scores and labels go together, and subgroups need both")
    scores, labels = probabilities(numbers("scores", model.scores)), numbers("labels", model.labels).ravel()
    if len(labels) != len(scores):
        raise MisuseError("scores and labels must have as many rows as each other")
    if not np.isin(labels, range(scores.shape[1])).all():
        raise MisuseError(f"labels must be whole numbers from 0 to {scores.shape[1] - 1}")
    tensors = {"scores": Stored("F64", scores), "labels": Stored("F32", labels.astype(np.float32))}
    categories = {}
    for column, values in (model.subgroups or {}).items():
        codes: dict[str, int] = {}
        places = [-1 if text is None else codes.setdefault(text, len(codes)) for text in map(text_of, values)]
        if len(places) != len(labels):
            raise MisuseError(f'the subgroups "{column}" must have a value for each row of the scores')
        tensors[f"subgroups/{column}"], categories[column] = Stored("I64", np.array(places, np.int64)), list(codes)
    return tensors, categories
