"""Fixed features, which a site computes once."""

import csv

import networks
import numpy as np
import pytest
import torch
from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D
from one_site import zeros
from torch.nn import functional


def scattered(images):
    features = ScatteringTorch2D(J=2, shape=images.shape[2:], L=8)(images).flatten(1, 2)
    return functional.group_norm(features, features.shape[1] // 3).flatten(1)


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 13, 18)])
def test_scattering_is_kymatios(site, shape):
    torch.manual_seed(0)
    x = torch.rand(20, *shape)
    wanted = scattered(x)
    # From zeros, and with a class for each image, one step leaves each image's features less their mean.
    model = {"type": "torch.mlp", "features": "scattering", "layers": ["auto", 21]}
    data = {"channels": shape[0], "resize": shape[1:]}
    one = site().with_arrays(x, range(20)).run(model, {"optimizer": {"lr": 20}}, zeros(wanted.shape[1], 21), data=data)
    weights = one.model()["0.weight"]
    error = (weights[:20] - weights[20] - wanted).abs().max()
    print(f"largest error {error:.2g}")
    assert error < 1e-4


@pytest.mark.parametrize("kind", ["scattering", "frozen"])
def test_kept_features_train_score_and_predict_as_the_whole_network_does(site, muster, kind):
    torch.manual_seed(0)
    x, y = torch.rand(70, 1 if kind == "scattering" else 3, 28, 28), torch.randint(3, [70])
    if kind == "scattering":
        model, network = {"type": "torch.mlp", "layers": ["auto", 3]}, networks.mlp(81 * 49, 3)
        head, inputs = network[0], scattered(x)
    else:
        model, network = {"type": "torch.resnet", "classes": 3}, networks.ResNet(18, 3).eval()
        head, inputs = network.fc, x
    trainer = {"steps": 1, "optimizer": {"lr": 0.001}, "dp_sgd": {"clip": 1e6, "noise_multiplier": 0, "sample_rate": 1}}
    evaluator = {"tasks": "evaluate", "type": "torch.evaluator", "dataset": "d"}
    controller = {"rounds": 2, "evaluate": {"test": {}}}
    one = (
        site()
        .with_arrays(x, y)
        .run({**model, "features": kind}, trainer, network.state_dict(), controller, [evaluator])
    )
    optimizer = torch.optim.SGD(head.parameters(), 0.001)
    for _ in range(2):
        optimizer.zero_grad()
        functional.cross_entropy(network(inputs), y).backward()
        optimizer.step()
    torch.testing.assert_close(one.model(), dict(network.state_dict()), atol=1e-6, rtol=0)
    scores = network(inputs).detach()
    assert one.summary()["metrics"]["test"]["loss"] == pytest.approx(functional.cross_entropy(scores, y), abs=1e-4)

    muster("predict", one.out, "--input", one.home / "x.npy", "--out", one.folder / "predicted.csv")
    with open(one.folder / "predicted.csv", newline="") as text:
        chances = np.array([row[-3:] for row in list(csv.reader(text))[1:]], float)
    assert chances == pytest.approx(scores.softmax(1).numpy(), abs=1e-3)
