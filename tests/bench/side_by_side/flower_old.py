"""Flower's old path: flower_old.py server TENSORS VALUES ROUNDS, or flower_old.py SITE PORT."""

import pathlib
import sys
import time

import numpy as np
from flwr.client import NumPyClient
from flwr.common import ndarrays_to_parameters
from flwr.compat.client.app import start_client
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

ADDRESS = "localhost:8080"
authority, certificate, key = (pathlib.Path(f"kits/server/{name}.pem").read_bytes() for name in ["ca", "cert", "key"])


class Add(NumPyClient):
    def fit(self, parameters, _config):
        if sys.argv[1] == "site-1":
            with open("stamps", "a") as stamps:
                print(time.time(), file=stamps)
        return [one + 1 for one in parameters], 1, {}


def serve(tensors, values, rounds):
    def check(number, model, _config):
        if number == rounds:
            pathlib.Path("verdict").write_text(str(all((one == rounds).all() for one in model)))

    zeros = ndarrays_to_parameters([np.zeros(values, np.float32) for _ in range(tensors)])
    strategy = FedAvg(
        fraction_evaluate=0, min_fit_clients=4, min_available_clients=4, initial_parameters=zeros, evaluate_fn=check
    )
    start_server(
        server_address=ADDRESS,
        config=ServerConfig(rounds),
        strategy=strategy,
        certificates=(authority, certificate, key),
    )


if sys.argv[1] == "server":
    serve(*map(int, sys.argv[2:]))
else:
    start_client(server_address=f"localhost:{sys.argv[2]}", client=Add().to_client(), root_certificates=authority)
