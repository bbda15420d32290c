"""Uses each call of the manual's page on Python scripts. In a round, site-N adds N times the rate, with weight N."""

import argparse
import os

import muster.client as flare
import torch
from muster.client.tracking import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
rate = parser.parse_args().lr
network = torch.nn.Linear(2, 1)
network.load_state_dict({"weight": torch.zeros(1, 2), "bias": torch.ones(1)})

flare.init()
number = int(flare.get_site_name().removeprefix("site-"))
writer = SummaryWriter()
assert flare.get_job_id()
assert flare.system_info()["device"]
assert flare.system_info()["threads"] == int(os.environ["OMP_NUM_THREADS"])
assert flare.dataset() == flare.dataset("scans")
assert all(os.path.isabs(path) and os.path.exists(path) for path in flare.dataset()["train"].values())

while flare.is_running():
    task = flare.receive()
    if flare.is_submit_model():
        flare.send(flare.FLModel(params=network.state_dict()))
        continue
    assert task.params_type == flare.ParamsType.FULL
    assert 0 <= task.current_round < task.total_rounds == 3
    torch.manual_seed(task.meta["seed"])
    network.load_state_dict(task.params)
    weight = {"NUM_STEPS_CURRENT_ROUND": 10 * number}
    if flare.is_evaluate():
        assert task.meta["split"] == "val"
        flare.send(flare.FLModel(metrics={"dice": [0.25, 0.75, 0.5][task.current_round]}, meta=weight))
        continue
    assert flare.is_train() and flare.get_task_name() == "train"
    flare.log("rate", rate, flare.AnalyticsDataType.SCALAR)
    writer.add_scalar("number", number, task.current_round)
    change = {name: torch.full_like(values, number * rate) for name, values in task.params.items()}
    if number == 1:
        flare.send(flare.FLModel(params=change, params_type=flare.ParamsType.DIFF, metrics={"loss": 1}, meta=weight))
    else:
        network.load_state_dict({name: values + change[name] for name, values in task.params.items()})
        flare.send(flare.FLModel(params=network.state_dict(), metrics={"loss": 4}, meta=weight))
flare.shutdown()
