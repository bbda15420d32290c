"""Aggregates as fedavg does and then adds 0.05, and counts its rounds in its state."""

import os
import sys

import numpy as np

assert not os.path.exists(sys.argv[1]), "the strategy is not in a sandbox"


def run_round(round):
    model = round.model or {"0.weight": np.zeros((1, 128), np.float32), "0.bias": np.zeros(1, np.float32)}
    round.model = {name: values + 0.05 for name, values in round.broadcast("train", model).aggregate().items()}
    round.state["rounds"] = round.state.get("rounds", 0) + 1
    round.record("strategy", {"rounds": round.state["rounds"]})
