"""FedAvg with momentum, and then a relay, with the names that the manual of release 2 shows."""

import sys

import muster.server

MOMENTUM = float(sys.argv[1])


def run_round(round):
    rates = {site: 0.125 * place for place, site in enumerate(round.sites, 1)}
    results = round.broadcast("train", round.model, config=lambda site: {"lr": rates[site]}, timeout=600)
    assert not results.failures and [result.site for result in results] == round.sites

    mean = muster.server.Results(results).aggregate()["weights"]
    velocity = MOMENTUM * round.state.get("velocity", 0) + (mean - round.model["weights"])
    seen = round.state.get("seen", []) + [(round.number, sum(result.weight for result in results))]
    round.state.update(velocity=velocity, seen=seen)
    round.model = {"weights": round.model["weights"] + velocity}

    if round.number == round.rounds:
        round.model = round.relay("train", round.model, config={"lr": 0.25})[-1].params
        round.save_file("seen.txt", "".join(f"{number} {weight:g}\n" for number, weight in seen))
    round.record("test", round.broadcast("evaluate", round.model))
    round.record("strategy", {"rounds_seen": len(seen)})
