"""Flower's own strategies through the adapter, against Flower's own loops on the same inputs."""

import json

import numpy as np
import pytest
from muster import admin
from scripted import FRAMEWORKS, in_frameworks
from strategies import FIRST, TRAINING, assert_close

HEAD = f"""
import collections
import numpy as np
from flwr.app import *
from flwr.common import *
from flwr.server import strategy as old
from flwr.serverapp import strategy as new

FIRST = {{"w": np.float32({FIRST["w"].tolist()}), "b": np.float32({FIRST["b"].tolist()})}}

class Decaying(new.FedAvg):
    # As in Flower's tutorial, it changes the config that it is given. It also counts in a collection of its own.
    def __init__(self):
        super().__init__()
        self.seen = collections.defaultdict(int)

    def configure_train(self, number, arrays, config, grid):
        self.seen[number % 2] += 1
        config["shift"] = config["shift"] * 0.5 + self.seen[number % 2]
        return super().configure_train(number, arrays, config, grid)
"""
CLIENT_APP = f"""{TRAINING}
from flwr.app import *
from flwr.clientapp import ClientApp

app = ClientApp()

@app.train()
def train(message, context):
    site = context.node_config["partition-id"] + 1
    params = trained({{name: one.numpy() for name, one in message.content["arrays"].items()}}, site)
    shift = message.content["config"].get("shift", 0)
    arrays = ArrayRecord({{name: Array(values + np.float32(shift)) for name, values in params.items()}})
    metrics = MetricRecord({{"num-examples": 10 * site, "train_loss": float(site)}})
    return Message(RecordDict({{"arrays": arrays, "metrics": metrics}}), reply_to=message)

@app.evaluate()
def evaluate(message, context):
    site = context.node_config["partition-id"] + 1
    metrics = {{"num-examples": 10 * site, "eval_loss": site + float(message.content["arrays"]["b"].numpy()[0])}}
    return Message(RecordDict({{"metrics": MetricRecord(metrics)}}), reply_to=message)
"""
# Strategy.start, over a grid that calls the ClientApp in this process.
NEW_LOOP = """
from flwr.supercore.task_identity import TaskIdentity
TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1

class Grid:
    def get_node_ids(self):
        return [1, 2, 3]

    def send_and_receive(self, messages, timeout):
        places = sorted((message.metadata.dst_node_id, message) for message in messages)
        return [app(one, Context(1, site, {"partition-id": site - 1}, RecordDict(), {})) for site, one in places]

def flowers_own(strategy):
    first = ArrayRecord({name: Array(values) for name, values in FIRST.items()})
    result = strategy.start(Grid(), first, 5, train_config=ConfigRecord({"shift": 0.01}))
    model = {name: one.numpy().tolist() for name, one in result.arrays.items()}
    return model, [one["eval_loss"] for one in result.evaluate_metrics_clientapp.values()]
"""
# Server.fit, over clients in this process.
OLD_LOOP = """
from flwr.server import Server, SimpleClientManager

class Proxy:
    def __init__(self, site):
        self.cid, self.site = str(site), site

    def fit(self, order, timeout, group_id):
        params = trained(dict(zip(FIRST, parameters_to_ndarrays(order.parameters))), self.site)
        return FitRes(Status(Code.OK, ""), ndarrays_to_parameters(list(params.values())), 10 * self.site, {})

    def evaluate(self, order, timeout, group_id):
        loss = self.site + float(parameters_to_ndarrays(order.parameters)[1][0])
        return EvaluateRes(Status(Code.OK, ""), loss, 10 * self.site, {})

def flowers_own(strategy):
    server = Server(client_manager=SimpleClientManager(), strategy=strategy)
    for site in (1, 2, 3):
        server.client_manager().register(Proxy(site))
    history, _ = server.fit(5, None)
    model = {name: one.tolist() for name, one in zip(FIRST, parameters_to_ndarrays(server.parameters))}
    return model, [loss for _, loss in history.losses_distributed]
"""
START = "initial_parameters=ndarrays_to_parameters(list(FIRST.values()))"
NEW = ["new.FedAvgM(server_momentum=0.9)", "new.FedMedian()", "new.FedAdam()", "Decaying()"]
OLD = [f"old.FedAvgM(server_momentum=0.9, {START})", f"old.FedMedian({START})"]


@pytest.fixture(scope="module")
def flowers_own():
    results = {}
    for strategies, loop in [(NEW, NEW_LOOP), (OLD, OLD_LOOP)]:
        report = f"\nimport json\nprint(json.dumps([flowers_own(one) for one in [{', '.join(strategies)}]]))"
        printed = in_frameworks(HEAD + CLIENT_APP + loop + report)
        results |= dict(zip(strategies, json.loads(printed.splitlines()[-1]), strict=True))
    return results


def options_for(source, before="", **more):
    """The sites of the older strategies run a plain script, and the others the ClientApp."""
    arguments = "initial=FIRST" if source in OLD else 'train_config={"shift": 0.01}'
    script = f"{HEAD}\nfrom muster.server import flower\n{before}\nrun_round = flower.adapt({source}, {arguments})\n"
    client = {} if source in OLD else {"client": CLIENT_APP + "from muster.client import flower\nflower.run(app)\n"}
    return {"script": script, "controller": {"rounds": 5}, **client, **more}


@pytest.mark.parametrize("source", NEW + OLD)
def test_a_strategy_matches_flowers_own_loop(strategy, flowers_own, source):
    result = strategy(**options_for(source, python=FRAMEWORKS["python"]))
    model, losses = flowers_own[source]
    assert_close(result.model(), model, 1e-5)
    assert [one["loss"] for one in result.history("val")] == pytest.approx(losses, abs=1e-5)
    assert not np.allclose(model["w"], FIRST["w"], atol=0.05) and not result.warnings


# The script dies once in each round, just before the round would be committed.
DYING = """
adapted = flower.adapt
def dying(*arguments, **options):
    import os
    run = adapted(*arguments, **options)
    def run_round(round):
        run(round)
        if not os.path.exists(mark := f"died-{round.number}"):
            open(mark, "w").close()
            os.kill(os.getpid(), 9)
    return run_round
flower.adapt = dying
"""


@pytest.mark.parametrize("source", [NEW[0], NEW[2], NEW[3], OLD[0]])
def test_what_a_strategy_keeps_in_its_attributes_survives_its_process(strategy, flowers_own, source):
    result = strategy(**options_for(source, DYING, python=FRAMEWORKS["python"]))
    assert sum("starts again" in line for line in (result.folder / "logs/server.log").read_text().splitlines()) == 5
    assert_close(result.model(), flowers_own[source][0], 1e-5)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("new.FedAvg(min_available_nodes=4)", "min_available_nodes is 4, and the job's sites number 3"),
        ("new.FedAvg", "adapt() takes a Flower strategy, such as FedAvg(), and not a ABCMeta"),
        (OLD[0].replace("FIRST.values()", "FIRST.values())[::-1] + list(()"), "initial_parameters are not the job's"),
    ],
)
def test_a_strategy_that_would_wait_for_ever_or_start_elsewhere_is_refused(strategy, source, message):
    options = options_for(source, python=FRAMEWORKS["python"])
    options["script"] = options["script"].replace('train_config={"shift": 0.01}', "initial=FIRST")
    assert message in str(pytest.raises(admin.JobFailed, strategy, **options).value)
