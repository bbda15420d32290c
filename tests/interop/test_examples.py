"""Short versions of the example jobs and sweeps, whose full results are in docs/."""

import csv
import gzip
import json
import pathlib
import subprocess
import sys
import xml.etree.ElementTree
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file

JOBS = pathlib.Path(__file__).parents[2] / "jobs"
ROUNDS = "server.controllers.0.rounds"


@pytest.fixture(scope="module")
def small_fashion(fashion, tmp_path_factory):
    """A site.yml for a tenth of Fashion-MNIST."""
    folder, dataset = tmp_path_factory.mktemp("small"), {"format": "npy"}
    for split, stem, count in [("train", "train", 6000), ("test", "t10k", 1000)]:
        dataset[split] = {"x": f"{split}-x.npy", "y": f"{split}-y.npy"}
        for key, kind, header, shape in [("x", "images-idx3", 16, (-1, 28, 28)), ("y", "labels-idx1", 8, -1)]:
            values = np.frombuffer(
                gzip.decompress((fashion / f"{stem}-{kind}-ubyte.gz").read_bytes())[header:], np.uint8
            )
            np.save(folder / dataset[split][key], values.reshape(shape)[:count])
    (folder / "site.yml").write_text(json.dumps({"datasets": {"fashion": dataset}}))
    return folder / "site.yml"


@pytest.fixture
def deal(muster, tmp_path):
    def split(config, dataset, sites, *flags):
        out = tmp_path / f"{sites} sites"
        muster("data", "split", config, "--dataset", dataset, "--sites", sites, "--out", out, *flags)
        return out

    return split


@pytest.fixture
def run(muster, tmp_path):
    def simulate(example, sites, *changes):
        out = tmp_path / f"result of {sites.name}"
        muster("simulate", JOBS / example, "--sites", sites, "--out", out, *(f"--set={one}" for one in changes))
        return json.loads((out / "summary.json").read_text())

    return simulate


@pytest.fixture
def sweep(muster, tmp_path):
    def results(file, sites, *changes):
        flags = [f"--set={one}" for one in ["repetitions=1", *changes]]
        muster("sweep", JOBS / file, "--sites", sites, "--out", tmp_path / "sweep", "--archive", *flags)
        with open(tmp_path / "sweep/results.csv", newline="") as text:
            return {tuple(row[:-6]): float(row[-4]) for row in list(csv.reader(text))[1:]}

    return results


def make(script, *arguments):
    subprocess.run([sys.executable, JOBS / "data" / script, *map(str, arguments)], check=True)


def test_the_cnn_learns(run, deal, small_fashion):
    summary = run("fashion-cnn", deal(small_fashion, "fashion", 4), f"{ROUNDS}=3")
    assert summary["best"]["test"]["metrics"]["accuracy"] > 0.6


def test_the_unet_finds_garments(run, deal, fashion, tmp_path):
    make("make_scenes.py", fashion, tmp_path / "scenes", "--scenes", 160)
    sites = deal(tmp_path / "scenes/site.yml", "scenes", 4)
    summary = run("fashion-unet", sites, f"{ROUNDS}=6", "site.executors.0.batch_size=4")
    assert summary["metrics"]["test"]["iou_macro"] > 0.6


def test_the_table_classifier_comes_within_two_points_of_pooled_training(run, deal, tmp_path):
    make("make_biopsies.py", tmp_path / "table")
    apart = run("table", deal(tmp_path / "table/site.yml", "biopsies", 4, "--dirichlet", 1))
    pooled = run("table", deal(tmp_path / "table/site.yml", "biopsies", 1), "sites.min=1")
    assert apart["metrics"]["test"]["accuracy"] > pooled["metrics"]["test"]["accuracy"] - 0.02 > 0.9
    assert apart["rounds"] < 100


def test_each_remedy_for_skew_learns_and_the_sweep_is_archived(sweep, deal, small_fashion, tmp_path):
    results = sweep("fashion-skewed/sweep.yml", deal(small_fashion, "fashion", 10, "--dirichlet", 0.1))
    assert len(set(results.values())) == 4
    assert min(results.values()) > 0.5
    with zipfile.ZipFile(tmp_path / "sweep.zip") as archive:
        assert archive.testzip() is None
        assert sum(name.endswith("/model.safetensors") for name in archive.namelist()) == 4
        assert "FedProx" in xml.etree.ElementTree.fromstring(archive.read("sweep/curves.svg")).itertext()


def test_attacks_on_the_update_and_on_the_data_ruin_average_and_not_bulyan(sweep, deal, small_fashion):
    attacks = {
        kind: {"site.task_result_filters": [{"type": f"attack.{kind}", "sites": sites, **options}]}
        for kind, sites, options in [
            ("sign_flip", ["site-1", "site-2"], {"scale": 10}),
            ("corrupt_input", ["site-1", "site-2"], {"factor": 10}),
            ("label_flip", "*", {}),
        ]
    }
    grid = {"server.controllers.0.aggregator": [{"type": "average"}, {"type": "bulyan", "f": 2}], "attack": attacks}
    sites = deal(small_fashion, "fashion", 11)
    results = sweep("byzantine/sweep.yml", sites, f"grid={json.dumps(grid)}", f"set={{{ROUNDS}: 2}}")
    assert results["average", "sign_flip"] < 0.3
    assert results["average", "label_flip"] < 0.1
    assert results["bulyan f=2", "sign_flip"] > 0.65
    assert results["bulyan f=2", "corrupt_input"] > 0.65
    assert results["average", "corrupt_input"] < results["bulyan f=2", "corrupt_input"]


def test_the_cifar10_sweep_runs_on_a_small_file_in_that_format(muster, deal, tmp_path):
    records = np.random.default_rng(0).integers(256, size=(66, 3073), dtype=np.uint8)
    records[:, 0] %= 10
    records.tofile(tmp_path / "batch.bin")
    (tmp_path / "site.yml").write_text("datasets: {cifar10: {format: cifar10, train: batch.bin, test: batch.bin}}")
    grid = f"grid={{{ROUNDS}: [1], server.controllers.0.aggregator: [{{type: bulyan, f: 2}}]}}"
    flags = ["--sites", deal(tmp_path / "site.yml", "cifar10", 11), "--set", grid, "--set", "repetitions=1"]
    muster("sweep", JOBS / "byzantine/sweep-cifar10.yml", "--out", tmp_path / "out", *flags)
    (model,) = tmp_path.glob("out/runs/*/1/model.safetensors")
    assert load_file(model)["0.weight"].shape == (64, 3, 5, 5)


def test_the_examples_for_slow_sites_and_slow_links_learn(run, deal, small_fashion):
    summary = run("slow-sites", deal(small_fashion, "fashion", 10), f"{ROUNDS}=12", "model.frozen=['2']")
    assert summary["metrics"]["test"]["accuracy"] > 0.5
    assert len(summary["shares"]) == 10
    assert run("diloco", deal(small_fashion, "fashion", 4), f"{ROUNDS}=4")["metrics"]["test"]["accuracy"] > 0.7


def test_the_private_and_the_compressed_example_learn(muster, deal, small_fashion, tmp_path):
    sites = deal(small_fashion, "fashion", 4)

    def result(example, *changes):
        out = tmp_path / example
        muster("simulate", JOBS / example, "--sites", sites, "--out", out, *(f"--set={one}" for one in changes))
        assert json.loads((out / "summary.json").read_text())["metrics"]["test"]["accuracy"] > 0.4
        return out

    private = result("private", "server.controllers.0.secure_aggregation={threshold: 3}")
    assert json.loads((private / "privacy.json").read_text())["sites"]["site-1"]["releases"] == 10
    sent = json.loads((result("compressed", f"{ROUNDS}=3") / "rounds.jsonl").read_text().splitlines()[-1])["bytes"]
    assert sent["saved"]["down"] > 2.8 * sent["down"]
    assert sent["saved"]["up"] > 5 * sent["up"]


def test_each_edge_of_the_hierarchical_example_learns_its_own_data(muster, deal, small_fashion, tmp_path):
    sites, out = deal(small_fashion, "fashion", 6, "--dirichlet", 0.2), tmp_path / "out"
    muster("simulate", JOBS / "hierarchical", "--sites", sites, "--edges", 2, "--out", out, "--set", f"{ROUNDS}=3")
    metrics = json.loads((out / "summary.json").read_text())["metrics"]
    for edge in ["edge-1", "edge-2"]:
        assert metrics[f"test@{edge}"]["accuracy"] > 0.5
        assert load_file(out / f"personal/{edge}.safetensors").keys() == load_file(out / "model.safetensors").keys()
