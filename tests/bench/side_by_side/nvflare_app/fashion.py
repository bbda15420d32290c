"""The demo's training. As is usual in NVFlare, a site scores the model that it receives, and then trains it."""

import sys

import nvflare.client as flare
import torch
from train import evaluate, load, train

torch.set_num_threads(1)
flare.init()
folder = f"{sys.argv[1]}/{flare.get_site_name()}"
data = {
    split: load({kind: f"{folder}/{split}-{kind}.gz" for kind in ["images", "labels"]}) for split in ["train", "test"]
}
network = torch.nn.Sequential(torch.nn.Linear(784, 200), torch.nn.ReLU(), torch.nn.Linear(200, 10))
while flare.is_running():
    network.load_state_dict({name: torch.tensor(values) for name, values in flare.receive().params.items()})
    metrics = evaluate(network, *data["test"])
    train(network, *data["train"], 0.02)
    params = {name: values.numpy() for name, values in network.state_dict().items()}
    flare.send(flare.FLModel(params=params, metrics=metrics, meta={"NUM_STEPS_CURRENT_ROUND": len(data["train"][1])}))
