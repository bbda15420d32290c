import pathlib
import time

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid, context):
    config = context.run_config
    zeros = ArrayRecord([np.zeros(config["values"], np.float32) for _ in range(config["tensors"])])
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=4, min_available_nodes=4)
    model = strategy.start(grid, zeros, num_rounds=config["rounds"]).arrays.to_numpy_ndarrays()
    pathlib.Path(config["folder"], "verdict").write_text(str(all((one == config["rounds"]).all() for one in model)))


@client.train()
def train(message, context):
    if context.node_config["number"] == 1:
        with open(f"{context.run_config['folder']}/stamps", "a") as stamps:
            print(time.time(), file=stamps)
    arrays = ArrayRecord([one + 1 for one in message.content["arrays"].to_numpy_ndarrays()])
    return Message(RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1})}), reply_to=message)
