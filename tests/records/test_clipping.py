"""With the noise off and every record in the batch, a step is the clipped sum that Opacus gives."""

import copy

import networks
import numpy as np
import pytest
import torch
from one_site import zeros
from opacus import GradSampleModule
from PIL import Image
from torch import nn
from torch.nn import functional


def gradients_by_row(network, x, loss_of_rows):
    wrapped = GradSampleModule(copy.deepcopy(network), loss_reduction="sum")
    loss_of_rows(wrapped(x)).sum().backward()
    return {name: one.grad_sample for name, one in wrapped._module.named_parameters() if one.requires_grad}


def check_step(site, model, network, by_row, groups=None, trainer=None, **more):
    """The clip is the records' median norm, so that about half of them are clipped."""
    if groups is not None:
        places = torch.as_tensor(np.unique(groups, return_inverse=True)[1])
        by_row = {
            name: one.new_zeros(int(places.max()) + 1, *one.shape[1:]).index_add(0, places, one)
            for name, one in by_row.items()
        }
    norms = torch.cat([one.flatten(1) for one in by_row.values()], 1).norm(dim=1)
    clip, start = float(norms.median()), network.state_dict()
    private = {"clip": clip, "noise_multiplier": 0, "sample_rate": 1}
    # At this rate, the step is the sum in units of the clip.
    options = {"steps": 1, "optimizer": {"lr": len(norms) / clip}, "dp_sgd": private, **(trainer or {})}
    after = site.run(model, options, start, **more).model()
    for name, before in start.items():
        wanted = torch.tensordot(1 / norms.clamp(min=clip), by_row[name], 1) if name in by_row else 0 * before
        assert (before - after[name] - wanted).abs().max() < 1e-5, name
    assert "protects no record" in str(site.summary()["warnings"]) and not (site.out / "privacy.json").exists()


def cross_entropy_of(labels):
    return lambda scores: functional.cross_entropy(scores, labels, reduction="none").reshape(len(labels), -1).mean(1)


def unet(norm):
    network = networks.UNet([4, 8], 1, 3)
    for levels in [network.down, network.merge]:
        for place, level in enumerate(levels):
            stages = [
                [layer, nn.GroupNorm(layer.out_channels, layer.out_channels), nn.Tanh()]
                if norm == "group"
                else [nn.Conv2d(layer.in_channels, layer.out_channels, 3, padding=1), nn.Tanh()]
                for layer in level[::3]
            ]
            levels[place] = nn.Sequential(*stages[0], *stages[1])
    return network


def cnn():
    return nn.Sequential(
        *[nn.Conv2d(1, 16, 3, 2, 1), nn.GroupNorm(8, 16), nn.MaxPool2d(2), nn.Tanh()],
        *[nn.Conv2d(16, 24, 3, 2, 1), nn.GroupNorm(8, 24), nn.MaxPool2d(2), nn.Tanh()],
        *[nn.Flatten(), nn.Linear(48, 5), nn.Tanh(), nn.Linear(5, 3)],
    )


CNN = {"type": "torch.cnn", "input": [1, 16, 30], "channels": [16, 24], "kernel": 3, "stride": 2, "hidden": [5]}
CNN |= {"classes": 3, "norm": "group", "activation": "tanh"}
UNET = {"type": "torch.unet", "channels": [4, 8], "classes": 3, "activation": "tanh"}


@pytest.mark.parametrize(
    "model, build, shape, masks",
    [
        ({"type": "torch.mlp", "layers": [9, 3]}, lambda: networks.mlp(9, 3), [9], False),
        ({"type": "torch.mlp", "layers": [9, 20, 3]}, lambda: networks.mlp(9, 20, 3), [9], False),
        ({"type": "torch.cnn", "input": [1, 12, 12], "classes": 3}, lambda: networks.cnn(12, 3), [1, 12, 12], False),
        (CNN, cnn, [1, 16, 30], False),
        ({**UNET, "norm": "group"}, lambda: unet("group"), [1, 7, 10], True),
        ({**UNET, "norm": "none"}, lambda: unet("none"), [1, 7, 10], True),
    ],
)
def test_every_kind_of_layer(site, model, build, shape, masks):
    torch.manual_seed(0)
    network, x, y = build(), torch.rand(12, *shape), torch.randint(3, [12, *(shape[1:] if masks else [])])
    more = {"data": {"channels": 1}} if masks else {}
    check_step(site().with_arrays(x, y), model, network, gradients_by_row(network, x, cross_entropy_of(y)), **more)


def test_frozen_layers_count_in_no_norm(site):
    torch.manual_seed(0)
    network, x, y = networks.mlp(9, 20, 3), torch.rand(12, 9), torch.randint(3, [12])
    network[0].weight.requires_grad = False
    by_row = gradients_by_row(network, x, cross_entropy_of(y))
    model = {"type": "torch.mlp", "layers": [9, 20, 3]}
    check_step(site().with_arrays(x, y), model, network, by_row, trainer={"freeze": ["0.weight"]})


@pytest.mark.parametrize("entry", [{"holdout": {"group": "patient"}}, {"id": "patient"}])
@pytest.mark.parametrize("spellings", [["p{}"], ["{}", "{:03}", "{}.0"]])
def test_a_patients_weighted_rows_are_clipped_together_however_the_id_is_spelt(site, entry, spellings):
    torch.manual_seed(0)
    network, x, y, weights = networks.mlp(2, 40, 30, 2), torch.randn(60, 2), torch.randint(2, [60]), torch.rand(60)
    groups = np.random.default_rng(0).permutation([*[0] * 25, *np.repeat(range(1, 6), 3), *range(6, 26)])
    ids = [spellings[row % len(spellings)].format(group) for row, group in enumerate(groups)]
    table = {"a": x[:, 0], "b": x[:, 1], "label": y, "w": weights, "patient": ids}
    by_row = gradients_by_row(network, x, lambda scores: cross_entropy_of(y)(scores) * weights * (1 + 2 * y))
    check_step(
        site().with_table(table, {"weight": "w", **entry}),
        {"type": "torch.mlp", "layers": [2, 40, 30, 2]},
        network,
        by_row,
        groups,
        {"class_weights": [1, 3]},
        data={"columns": ["a", "b"], "statistics": {"a": [0, 1], "b": [0, 1]}},
    )


def test_a_patients_images_are_clipped_together(site):
    torch.manual_seed(0)
    network, pixels, y = cnn(), torch.randint(256, [14, 1, 16, 30], dtype=torch.uint8), torch.randint(3, [14])
    groups, one = [0, 1, 2, 0, 3, 3, 4, 5, 0, 6, 6, 7, 8, 9], site()
    for number, image in enumerate(pixels):
        Image.fromarray(image[0].numpy()).save(one.home / f"{number}.png")
    table = {"file": [f"{number}.png" for number in range(14)], "label": y, "patient": groups}
    entry = {"format": "images", "train": {"images": ".", "labels": "rows.csv"}, "holdout": {"group": "patient"}}
    by_row = gradients_by_row(network, pixels / 255, cross_entropy_of(y))
    check_step(one.with_table(table, entry), CNN, network, by_row, groups)


def test_a_record_whose_gradient_overflows_adds_nothing(site):
    x, y = np.ones((8, 2), np.float32), np.zeros(8, np.int64)
    x[0] = 3e38
    start = zeros(2, 2) | {"0.weight": torch.tensor([[2.0, 2], [2, 2]])}
    trainer = {"steps": 1, "optimizer": {"lr": 8}, "dp_sgd": {"clip": 100, "noise_multiplier": 0}}
    model = site().with_arrays(x, y).run({"type": "torch.mlp", "layers": [2, 2]}, trainer, start).model()
    assert model["0.bias"].tolist() == [3.5, -3.5]


@pytest.mark.parametrize(
    "model, advice", [({"type": "torch.unet"}, "norm: group"), ({"type": "torch.resnet"}, "features: frozen")]
)
def test_a_model_that_mixes_records_fails_its_check(site, muster, model, advice):
    job = site().write(model, {"dp_sgd": {"clip": 1, "epsilon": 1}}).job
    ran = muster("job", "check", job, check=False)
    assert ran.returncode != 0 and "mixes records" in ran.stderr and advice in ran.stderr
