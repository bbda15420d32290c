"""The other side of the benchmarks' ratios. Each command prints JSON."""

import importlib.util
import json
import os
import pathlib
import subprocess
import sys
import timeit

import numpy as np
import pyarrow as pa
import torch
from pyarrow import csv, parquet

sys.path.append(str(pathlib.Path(__file__).parents[1] / "interop"))
import networks  # noqa: E402


def fastest(work, tries):
    return min(timeit.repeat(work, number=1, repeat=tries))


def images_in(folder, name):
    x = torch.from_numpy(np.fromfile(f"{folder}/x", np.uint8, offset=16)) / 255
    x = x.reshape(-1, 784) if name == "mlp" else x.reshape(-1, 1, 28, 28)
    y = torch.from_numpy(np.fromfile(f"{folder}/y", np.uint8, offset=8)).long()
    return x, y


def train(name, folder):
    """Samples a second by layout, with the data in memory as floats."""
    torch.set_num_threads(1)
    x, y = images_in(folder, name)

    def epoch(layout):
        network = (networks.mlp(784, 200, 10) if name == "mlp" else networks.cnn()).to(memory_format=layout)
        optimizer = torch.optim.SGD(network.parameters(), 0.02, 0.9)
        for rows in torch.randperm(len(y)).split(64):
            loss = torch.nn.functional.cross_entropy(network(x[rows].to(memory_format=layout)), y[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()

    layouts = {"plain": torch.contiguous_format} | ({"channels last": torch.channels_last} if name == "cnn" else {})
    return {title: len(y) / fastest(lambda layout=layout: epoch(layout), 3) for title, layout in layouts.items()}


def private_step(name, folder, steps):
    """Milliseconds by Opacus's mode. Its batches are drawn beforehand, so its data loader costs it nothing."""
    import opacus

    torch.set_num_threads(1)
    x, y = images_in(folder, name)

    def step_time(mode):
        network = networks.mlp(784, 200, 10) if name == "mlp" else networks.cnn()
        made = opacus.PrivacyEngine().make_private(
            module=network,
            optimizer=torch.optim.SGD(network.parameters(), 0.02, 0.9),
            data_loader=torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), 256),
            criterion=torch.nn.CrossEntropyLoss(),
            noise_multiplier=1,
            max_grad_norm=1,
            grad_sample_mode=mode,
        )
        network, optimizer = made[:2]
        loss_of = made[2] if mode == "ghost" else torch.nn.CrossEntropyLoss()
        batches = [(torch.rand(len(y)) < 256 / len(y)).nonzero()[:, 0] for _ in range(int(steps))]

        def work():
            for rows in batches:
                optimizer.zero_grad()
                loss_of(network(x[rows]), y[rows]).backward()
                optimizer.step()

        return 1000 * fastest(work, 3) / len(batches)

    return {mode: step_time(mode) for mode in ["hooks", "ghost"]}


def read_csv(folder):
    """Writes a table of 5,000,000 rows and one of a tenth of those, and returns pyarrow's seconds for the first."""
    draw = np.random.default_rng(0)
    columns = {f"x{column}": draw.normal(size=5_000_000).round(5) for column in range(9)}
    table = pa.table({**columns, "label": draw.integers(0, 2, 5_000_000)})
    csv.write_csv(table, f"{folder}/large.csv")
    csv.write_csv(table.slice(0, 500_000), f"{folder}/small.csv")
    os.sync()
    pa.set_cpu_count(len(os.sched_getaffinity(0)))
    return fastest(lambda: csv.read_csv(f"{folder}/large.csv"), 3)


def byzfl(sites, hostile, values):
    """Seconds by rule and back end."""
    # The package's own start-up imports torchvision and plotting libraries, which its aggregators do not use.
    sys.modules["byzfl"] = importlib.util.module_from_spec(importlib.util.find_spec("byzfl"))
    from byzfl import aggregators

    updates, f = torch.randn(int(sites), int(values)), int(hostile)
    rules = {
        "median": aggregators.Median(),
        "trimmed_mean": aggregators.TrMean(f),
        "averaged_median": aggregators.Meamed(f),
        "multi_krum": aggregators.MultiKrum(f),
    }
    back_ends = {"NumPy": updates.numpy(), "PyTorch": updates}
    return {
        name: {title: fastest(lambda rule=rule, given=given: rule(given), 2) for title, given in back_ends.items()}
        for name, rule in rules.items()
    }


def make_rows(folder):
    """A million rows in four files, whose labels take deep trees to learn."""
    random = np.random.default_rng(0)
    x = random.standard_normal((28, 1_000_000), np.float32)
    odds = x[0] * x[1] + np.sin(2 * x[2]) + (x[3] > 0.5) * x[4] + x[5:15].sum(0) / 4
    table = pa.table({f"x{i}": x[i] for i in range(28)} | {"label": (odds > random.logistic(size=len(odds))) * 1})
    for site in range(4):
        parquet.write_table(table.slice(site * 250_000, 250_000), f"{folder}/{site + 1}.parquet", use_dictionary=False)


def run_trees(*command, **environment):
    script = [*command[:-2], sys.executable, pathlib.Path(__file__).with_name("peer_trees.py"), *command[-2:]]
    printed = subprocess.run(script, env=os.environ | environment, stdout=subprocess.PIPE, check=True, timeout=900)
    return json.loads(printed.stdout.splitlines()[-1])


def pooled_trees(folder):
    return run_trees("pooled", folder)


def federated_trees(folder):
    """Its server listens on every interface, so it gets a network of its own with only loopback."""
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    return run_trees(*isolated, "federated", folder, PYTHONPATH=os.environ["MUSTER_OLD_XGBOOST"])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
