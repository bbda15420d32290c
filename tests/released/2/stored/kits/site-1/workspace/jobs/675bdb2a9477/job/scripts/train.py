"""Moves the weights towards the site's number of rows, in steps that shrink as its saved count grows."""

import pathlib

import muster.client as flare

flare.init()
rows = len(pathlib.Path(flare.dataset()["train"]).read_text().splitlines()) - 1
while task := flare.receive():
    weights, meta = task.params["weights"], {"NUM_STEPS_CURRENT_ROUND": rows}
    if flare.is_evaluate():
        flare.send(flare.FLModel(metrics={"loss": float(abs(weights - rows).max())}, meta=meta))
        continue
    state = flare.load_state() or {"steps": 0}
    state["steps"] += 1
    flare.save_state(state)
    weights = weights + (rows - weights) * (task.meta["lr"] / state["steps"])
    flare.send(flare.FLModel(params={"weights": weights}, metrics=state, meta=meta))
