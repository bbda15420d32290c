"""A Flower client that fits a softmax regression with NumPy. Its node's config has the paths of its data."""

import gzip
from typing import Any

import numpy as np
from flwr.app import Context
from flwr.client import Client, NumPyClient
from flwr.clientapp import ClientApp
from numpy.typing import NDArray

Weights = list[NDArray[Any]]


def read_idx(path: str, header: int) -> NDArray[np.uint8]:
    with gzip.open(path) as file:
        return np.frombuffer(file.read(), np.uint8)[header:]


def probabilities(weights: Weights, images: NDArray[Any]) -> NDArray[Any]:
    scores = images @ weights[0] + weights[1]
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))


class SoftmaxClient(NumPyClient):  # type: ignore[misc]
    def __init__(self, paths: dict[str, str]) -> None:
        self.paths = paths

    def rows(self, split: str) -> tuple[NDArray[Any], NDArray[Any]]:
        images = read_idx(self.paths[f"{split}.images"], 16).reshape(-1, 784)
        return images.astype(np.float32) / 255, read_idx(self.paths[f"{split}.labels"], 8)

    def get_parameters(self, config: dict[str, Any]) -> Weights:
        return [np.zeros((784, 10), np.float32), np.zeros(10, np.float32)]

    def fit(self, parameters: Weights, config: dict[str, Any]) -> tuple[Weights, int, dict[str, float]]:
        images, labels = self.rows("train")
        for batch in np.array_split(np.random.permutation(len(labels)), max(len(labels) // 64, 1)):
            errors = (probabilities(parameters, images[batch]) - np.eye(10)[labels[batch]]) * config["lr"] / len(batch)
            parameters = [parameters[0] - images[batch].T @ errors, parameters[1] - errors.sum(0)]
        return parameters, len(labels), {}

    def evaluate(self, parameters: Weights, config: dict[str, Any]) -> tuple[float, int, dict[str, float]]:
        images, labels = self.rows("test")
        found = probabilities(parameters, images)
        loss = -np.log(found[np.arange(len(labels)), labels]).mean()
        return float(loss), len(labels), {"accuracy": float((found.argmax(1) == labels).mean())}


def client_fn(context: Context) -> Client:
    return SoftmaxClient(context.node_config).to_client()


app = ClientApp(client_fn=client_fn)
