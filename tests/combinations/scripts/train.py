"""Adds the mean direction of the site's rows to a linear model, and counts its updates in its saved state."""

import os
import sys

import muster.client as flare
import numpy as np

assert not os.path.exists(sys.argv[1]), "the script is not in a sandbox"
flare.init()
rows = np.loadtxt(flare.dataset()["train"], delimiter=",", skiprows=1)
rows[:, -1] = 1
step = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).mean(axis=0)
while task := flare.receive():
    updates = (flare.load_state() or 0) + 1
    flare.save_state(updates)
    params = {"0.weight": task.params["0.weight"] + step[:-1], "0.bias": task.params["0.bias"] + step[-1]}
    flare.send(flare.FLModel(params=params, metrics={"updates": updates}, meta={"NUM_STEPS_CURRENT_ROUND": len(rows)}))
