"""A script for NVFlare's Client API. test_python.py changes its imports, and nothing else."""

import nvflare.client as flare
import torch
from nvflare.client.tracking import SummaryWriter

flare.init()
writer = SummaryWriter()
network = torch.nn.Linear(2, 1)
number = int(flare.get_site_name().split("-")[1])
while flare.is_running():
    received = flare.receive()
    assert flare.system_info()["job_id"] == flare.get_job_id()
    if flare.is_submit_model():
        flare.send(flare.FLModel(params={"weight": torch.zeros(1, 2), "bias": torch.zeros(1)}))
        continue
    network.load_state_dict(received.params)
    if flare.is_evaluate():
        flare.send(flare.FLModel(metrics={"accuracy": number / 10}, meta={"NUM_STEPS_CURRENT_ROUND": number}))
        continue
    assert flare.is_train()
    assert flare.get_task_name() == "train"
    assert 0 <= received.current_round < received.total_rounds
    optimizer = torch.optim.SGD(network.parameters(), lr=number)
    optimizer.zero_grad()
    loss = -network(torch.ones(2)).sum()
    loss.backward()
    optimizer.step()
    writer.add_scalar("loss", loss.item(), received.current_round)
    flare.send(
        flare.FLModel(
            params_type=flare.ParamsType.FULL,
            params=network.cpu().state_dict(),
            metrics={"accuracy": 0.5},
            meta={"NUM_STEPS_CURRENT_ROUND": number},
        )
    )
