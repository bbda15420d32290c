"""The demo and the other examples on Fashion-MNIST, checked with PyTorch."""

import csv
import gzip
import hashlib
import json
import os
import pathlib
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn


@pytest.fixture(scope="module")
def demo(muster, tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "a result"
    return out, muster("demo", "--out", out).stdout


@pytest.fixture(scope="module")
def by_hand(demo):
    """The folder in which the commands that the demo prints have been run."""
    commands = demo[1].split("To do the same by hand:")[1]
    subprocess.run(
        ["bash", "-ec", "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n" + commands], check=True, timeout=400
    )
    return demo[0] / "by-hand"


def read_idx(file, header):
    return torch.from_numpy(np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header).copy())


def score(network, model, images, labels):
    network.load_state_dict(load_file(model), strict=True)
    with torch.no_grad():
        scores = network.eval()(read_idx(images, 16).reshape(-1, 784) / 255)
    labels = read_idx(labels, 8).long()
    return (scores.argmax(1) == labels).double().mean().item(), nn.functional.cross_entropy(scores, labels).item()


def test_the_demo_reaches_its_accuracy_and_pytorch_agrees(demo, fashion):
    out, printed = demo
    reported = json.loads((out / "summary.json").read_text())["metrics"]["test"]
    network = nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 10))
    accuracy, loss = score(
        network, out / "model.safetensors", fashion / "t10k-images-idx3-ubyte.gz", fashion / "t10k-labels-idx1-ubyte.gz"
    )
    assert accuracy >= 0.845
    # Batches of another size may round one near-tie in 10,000 the other way.
    assert reported["accuracy"] == pytest.approx(accuracy, abs=1.5e-4)
    assert reported["loss"] == pytest.approx(loss, rel=1e-4)
    assert len(re.findall(r"^round +\d+/10 ", printed, re.MULTILINE)) == 10


def test_a_second_run_by_the_printed_commands_gives_the_same_bytes(demo, by_hand):
    assert (by_hand / "result/model.safetensors").read_bytes() == (demo[0] / "model.safetensors").read_bytes()


def test_the_cross_site_matrix_holds_what_pytorch_scores(muster, by_hand, tmp_path):
    muster("job", "new", tmp_path / "job", "--from", "cyclic")
    muster("simulate", tmp_path / "job", "--sites", by_hand / "data", "--out", tmp_path / "out")
    with open(tmp_path / "out/cross_site.csv", newline="") as file:
        rows = {row["model"]: row for row in csv.DictReader(file) if row["metric"] == "accuracy"}
    sites = [f"site-{n}" for n in range(1, 5)]
    assert list(rows) == ["(global)", *sites]
    network = nn.Sequential(nn.Linear(784, 100), nn.ReLU(), nn.Dropout(0.1), nn.Linear(100, 10))
    for site in sites:
        data = by_hand / "data" / site
        accuracy, _ = score(
            network, tmp_path / "out/model.safetensors", data / "test-images.gz", data / "test-labels.gz"
        )
        assert float(rows["(global)"][site]) == pytest.approx(accuracy, abs=1e-3)
        # With skewed classes, a site's own model suits its data best.
        assert max(sites, key=lambda model: float(rows[model][site])) == site


def parents():
    found = {}
    for stat in pathlib.Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = stat.read_text().rsplit(")", 1)[1].split()[:2]
        except OSError:
            continue
        if state != "Z":
            found[int(stat.parent.name)] = int(parent)
    return found


@pytest.mark.usefixtures("demo")
def test_ctrl_c_leaves_no_process_and_no_file_behind(program, tmp_path):
    command = [program, "demo", "--out", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "TMPDIR": str(tmp_path)}) as demo:
        assert demo.stdout.readline().startswith(b"round")
        running = parents()
        family = {pid for pid, parent in running.items() if demo.pid in (parent, running.get(parent))}
        assert len(family) == 9
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 1
    assert not family & parents().keys()
    assert not list(tmp_path.iterdir())


def test_downloaded_data_is_used_only_if_it_matches_its_checksums(program, muster, fashion, stand_in, tmp_path):
    folder, address = stand_in
    shutil.copytree(fashion, folder, dirs_exist_ok=True)
    labels = folder / "t10k-labels-idx1-ubyte.gz"
    good = gzip.decompress(labels.read_bytes())
    labels.write_bytes(gzip.compress(good[:-1] + b"\0"))
    environment = {**os.environ, "MUSTER_FASHION_MNIST_URL": address, "MUSTER_CACHE": str(tmp_path / "cache")}
    ran = muster("demo", "--out", tmp_path / "out", check=False, env=environment)
    assert ran.returncode == 1
    assert "t10k-labels-idx1-ubyte.gz does not match its checksum" in ran.stderr
    assert not list((tmp_path / "cache").iterdir())

    labels.write_bytes(gzip.compress(good))
    with subprocess.Popen(
        [program, "demo", "--out", tmp_path / "out"], stderr=subprocess.PIPE, env=environment
    ) as demo:
        assert any(line.startswith(b"Dealing") for line in demo.stderr)
        demo.terminate()
        demo.communicate(timeout=60)
    assert len(list((tmp_path / "cache/fashion-mnist").iterdir())) == 4


@pytest.mark.skipif(not shutil.which("apt-get"), reason="this is not Debian")
def test_the_demo_fetches_debians_package_where_root_is_the_only_user(program, fashion, stand_in, tmp_path):
    folder, address = stand_in
    control = "Package: dataset-fashion-mnist\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: data\n"
    shutil.copytree(fashion, tmp_path / "package/usr/share/datasets/fashion-mnist")
    (tmp_path / "package/DEBIAN").mkdir()
    (tmp_path / "package/DEBIAN/control").write_text(control)
    subprocess.run(["dpkg-deb", "-Znone", "--build", tmp_path / "package", folder / "data.deb"], check=True)
    package = (folder / "data.deb").read_bytes()
    (folder / "Packages").write_text(
        f"{control}Filename: data.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    )
    (tmp_path / "apt").mkdir()
    (tmp_path / "apt/sources.list").write_text(f"deb [trusted=yes] {address} ./\n")
    (tmp_path / "apt.conf").write_text(f'Dir::Etc "{tmp_path}/apt";\n')
    # If apt fails, curl gets no further than this proxy.
    environment = {
        "PATH": os.environ["PATH"],
        "APT_CONFIG": tmp_path / "apt.conf",
        "MUSTER_CACHE": tmp_path / "cache",
        "https_proxy": address,
    }
    hide = '[ ! -d /usr/share/datasets ] || mount -t tmpfs none /usr/share/datasets; exec "$@"'
    command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        hide,
        "sh",
        program,
        "demo",
        "--out",
        tmp_path / "out",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as demo:
        assert any(line.startswith(b"Dealing") for line in demo.stderr)
        demo.terminate()
        demo.communicate(timeout=60)
    assert len(list((tmp_path / "cache/fashion-mnist").iterdir())) == 4
