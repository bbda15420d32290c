"""A softmax regression from 20 features to 5 classes."""

import numpy as np
from numpy.typing import NDArray

FEATURES, CLASSES = 20, 5
Weights = dict[str, NDArray[np.float32]]


def build() -> Weights:
    return {"weight": np.zeros((FEATURES, CLASSES), np.float32), "bias": np.zeros(CLASSES, np.float32)}


def probabilities(weights: Weights, rows: NDArray[np.float64]) -> NDArray[np.float64]:
    scores = rows @ weights["weight"] + weights["bias"]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
