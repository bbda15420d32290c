"""Makes t0 depend on the site's data, the task's seed and the site's own t1, by arithmetic that no CPU varies."""

import pathlib

import muster.client as flare
import numpy as np

flare.init()
rows = len(pathlib.Path(flare.dataset()["train"]).read_text().splitlines()) - 1
while flare.is_running():
    task = flare.receive()
    weight = {"NUM_STEPS_CURRENT_ROUND": rows}
    if flare.is_evaluate():
        # The second round scores best, so the best model is one that was stored before the upgrade.
        flare.send(flare.FLModel(metrics={"loss": abs(task.current_round - 1)}, meta=weight))
        continue
    own = task.params["t1"] + np.arange(4, dtype=np.float32) + rows / 64
    shared = task.params["t0"] / 2 + own + task.meta["seed"] % 1000 / 1024
    flare.send(flare.FLModel(params={"t0": shared, "t1": own}, meta=weight))
