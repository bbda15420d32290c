"""FedNova (Wang and others, 2020), with momentum at the server.

A site that takes more steps pulls a plain average toward its own rows. FedNova divides each site's change by its
number of steps, averages those, and multiplies by the average number of steps.
"""

import argparse

from muster.server import Round

parser = argparse.ArgumentParser()
parser.add_argument("--momentum", type=float, default=0.0)
parser.add_argument("--lr", type=float, default=0.02, help="the sites' learning rate")
options = parser.parse_args()


def run_round(round: Round) -> None:
    results = round.broadcast("train", round.model, config={"lr": options.lr})
    total = sum(result.weight for result in results)
    steps = sum(result.weight * result.meta["steps"] for result in results) / total

    # The state commits with the model, so the momentum survives a crash.
    earlier = round.state.get("velocity", dict.fromkeys(round.model, 0.0))
    velocity = {name: options.momentum * values for name, values in earlier.items()}
    for result in results.one_at_a_time():
        share = steps * result.weight / total / result.meta["steps"]
        for name, weights in round.model.items():
            velocity[name] = velocity[name] + share * (result.params[name] - weights)
    round.state["velocity"] = velocity
    round.model = {name: weights + velocity[name] for name, weights in round.model.items()}

    round.record("test", round.broadcast("evaluate", round.model))
