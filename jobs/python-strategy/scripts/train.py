"""One pass of SGD in each round. The sites make up their rows, and differ in their number and in their classes."""

import zlib

import muster.client as flare
import numpy as np
from model import CLASSES, FEATURES, probabilities

flare.init()
centres = np.random.default_rng(0).normal(scale=0.5, size=(CLASSES, FEATURES))
site = np.random.default_rng(zlib.crc32(flare.get_site_name().encode()))
labels = site.choice(CLASSES, size=site.integers(200, 2000), p=site.dirichlet([0.5] * CLASSES))
rows = centres[labels] + site.normal(size=(len(labels), FEATURES))
train, test = np.split(np.arange(len(labels)), [len(labels) * 4 // 5])

while task := flare.receive():
    weights = task.params
    if flare.is_evaluate():
        chances = probabilities(weights, rows[test])
        loss = -np.log(chances[np.arange(len(test)), labels[test]]).mean()
        metrics = {"loss": loss, "accuracy": (chances.argmax(axis=1) == labels[test]).mean()}
        flare.send(flare.FLModel(metrics=metrics, meta={"NUM_STEPS_CURRENT_ROUND": len(test)}))
        continue
    batches = np.array_split(np.random.default_rng(task.meta["seed"]).permutation(train), len(train) // 32)
    for batch in batches:
        errors = probabilities(weights, rows[batch]) - np.eye(CLASSES)[labels[batch]]
        weights["weight"] -= task.meta["lr"] * rows[batch].T @ errors / len(batch)
        weights["bias"] -= task.meta["lr"] * errors.mean(axis=0)
    flare.send(flare.FLModel(params=weights, meta={"NUM_STEPS_CURRENT_ROUND": len(train), "steps": len(batches)}))
