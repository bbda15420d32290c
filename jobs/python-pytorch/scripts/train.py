"""A PyTorch training loop for Fashion-MNIST. The lines with `flare` are all that federates it."""

import argparse
import gzip

import muster.client as flare
import numpy as np
import torch
from torch import nn


def load(files: dict[str, str]) -> tuple[torch.Tensor, torch.Tensor]:
    with gzip.open(files["images"]) as images, gzip.open(files["labels"]) as labels:
        pixels = np.frombuffer(images.read(), np.uint8, offset=16).reshape(-1, 784)
        return torch.tensor(pixels) / 255, torch.tensor(np.frombuffer(labels.read(), np.uint8, offset=8)).long()


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor, rate: float) -> dict[str, float]:
    optimizer = torch.optim.SGD(network.parameters(), lr=rate, momentum=0.9)
    total = 0.0
    for batch in torch.randperm(len(labels)).split(64):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(images[batch]), labels[batch])
        loss.backward()
        optimizer.step()
        total += loss.item() * len(batch)
    return {"loss": total / len(labels)}


def evaluate(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
    with torch.no_grad():
        scores = network(images)
    correct = (scores.argmax(1) == labels).sum().item()
    return {"loss": nn.functional.cross_entropy(scores, labels).item(), "accuracy": correct / len(labels)}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.02)
    rate = parser.parse_args().lr
    torch.manual_seed(1)
    network = nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 10))

    flare.init()
    data = {split: load(flare.dataset()[split]) for split in ("train", "test")}
    while task := flare.receive():
        if flare.is_submit_model():
            flare.send(flare.FLModel(params=network.state_dict()))
            continue
        network.load_state_dict(task.params)
        # With the task's own seed, a site that crashes and trains again gets the same result.
        torch.manual_seed(task.meta["seed"])
        images, labels = data[task.meta.get("split", "train")]
        metrics = train(network, images, labels, rate) if flare.is_train() else evaluate(network, images, labels)
        weight = {"NUM_STEPS_CURRENT_ROUND": len(labels)}
        flare.send(flare.FLModel(params=network.state_dict(), metrics=metrics, meta=weight))


if __name__ == "__main__":
    main()
