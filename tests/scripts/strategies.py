"""What the tests of the server's scripts share."""

import json
import sys
import textwrap

import numpy as np
from safetensors.numpy import save_file
from scripted import SITE, loop

FEDAVG = """
def run_round(round):
    results = round.broadcast("train", round.model)
    total = sum(result.weight for result in results)
    round.model = {name: sum(r.params[name] * r.weight for r in results) / total for name in round.model}
"""

FEDADAM = """
import numpy as np

LR, BETA1, BETA2, TAU = 0.1, 0.9, 0.99, 1e-3


def run_round(round):
    results = round.broadcast("train", round.model)
    total = sum(result.weight for result in results)
    for name, weights in round.model.items():
        change = sum(r.params[name] * r.weight for r in results) / total - weights
        first, second = round.state.get(name, (0, 0))
        first, second = BETA1 * first + (1 - BETA1) * change, BETA2 * second + (1 - BETA2) * change**2
        round.state[name] = first, second
        first, second = first / (1 - BETA1**round.number), second / (1 - BETA2**round.number)
        round.model[name] = weights + LR * first / (np.sqrt(second) + TAU)
"""

# Each site pulls the model toward a point of its own, and weighs ten times its number.
TRAINING = """
import numpy as np

def trained(params, site):
    target = lambda values: np.sin(site + np.arange(values.size, dtype=np.float32)).reshape(values.shape)
    return {name: values + np.float32(0.2 * site) * (target(values) - values) for name, values in params.items()}
"""
CLIENT = loop(
    """
    weight = {"NUM_STEPS_CURRENT_ROUND": 10 * site}
    if flare.is_evaluate():
        flare.send(flare.FLModel(metrics={"loss": site + float(task.params["b"][0])}, meta=weight))
    else:
        flare.send(flare.FLModel(params=trained(task.params, site), metrics={"train_loss": site}, meta=weight))
    """,
    before=TRAINING,
)
FIRST = {"w": np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4), "b": np.full(2, 0.5, np.float32)}
SERVER = {"python": sys.executable, "policy": {"job_code": "allow"}}


def trained(params, site):
    scope = {}
    exec(TRAINING, scope)
    return scope["trained"](params, site)


def write_job(folder, strategy, client=CLIENT, controller=None, first=FIRST, tasks=("*",), sites=3, **more):
    """`controller` adds to an entry for the script, or replaces it if it has a type."""
    (folder / "scripts").mkdir(parents=True, exist_ok=True)
    (folder / "scripts/strategy.py").write_text(textwrap.dedent(strategy))
    (folder / "scripts/train.py").write_text(client)
    entry = {} if "type" in (controller or {}) else {"type": "python", "script": "scripts/strategy.py"}
    spec = {
        "name": "strategy",
        "sites": {"min": sites},
        "server": {"controllers": [{**entry, "rounds": 3, **(controller or {})}]},
        "site": {"executors": [{"tasks": list(tasks), "type": "python", "script": "scripts/train.py"}]},
    }
    if first is not None:
        save_file(first, folder / "first.safetensors")
        spec["model"] = {"file": "first.safetensors"}
    spec["site"] |= more.pop("site", {})
    (folder / "job.yml").write_text(json.dumps({**spec, **more}))
    return folder


def allow_scripts(rig, **server):
    for name in rig.names:
        if name != "edge":
            rig.configure(name, **(SITE if name.startswith("site") else {**SERVER, **server}))
    return rig.start_all()


def assert_close(model, expected, tolerance=1e-6):
    assert model.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(model[name], values, rtol=tolerance, atol=tolerance)
