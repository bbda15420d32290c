"""From the same weights and batches, Muster's steps are PyTorch's."""

import copy
import json
import math

import networks
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

BATCH = 8
MLP = {"type": "torch.mlp", "layers": [6, 10, 3]}
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def train(simulate, arrays, tmp_path):
    """Trains from the network's weights on each site's five batches in order, and returns the new weights."""

    def run(network, model, sites, controller=None, more=None, **trainer):
        save_file(
            {name: t.contiguous() for name, t in network.state_dict().items()}, tmp_path / "job/start.safetensors"
        )
        out = simulate(
            [arrays(*site) for site in sites],
            {**model, "weights": "start.safetensors"},
            controller=controller,
            trainer={"batch_size": BATCH, "shuffle": False, **trainer},
            **(more or {}),
        )
        return load_file(out / "model.safetensors")

    return run


def samples(*shape, classes=3, masks=False):
    return torch.randn(5 * BATCH, *shape), torch.randint(classes, (5 * BATCH, *(shape[1:] if masks else ())))


def steps(network, site, optimizer, loss=functional.cross_entropy, after=lambda: None):
    for x, y in zip(site[0].split(BATCH), site[1].split(BATCH), strict=True):
        optimizer.zero_grad()
        loss(network(x), y).backward()
        optimizer.step()
        with torch.no_grad():
            after()
    return network


def assert_same(weights, network, start):
    """The weights agree within 1e-4, and have moved by far more than that."""
    torch.testing.assert_close(weights, dict(network.state_dict()), atol=1e-4, rtol=1e-4)
    assert max((weights[name] - values).abs().max() for name, values in start.named_parameters()) > 2e-3


def resnet(depth):
    """With small residual branches, as training from scratch has them, rounding does not grow from step to step."""
    network = networks.ResNet(depth, 3)
    for block in network.modules():
        if isinstance(block, networks.Block):
            nn.init.constant_(getattr(block, f"bn{block.depth}").weight, 0.1)
    return network


MODELS = {
    "cnn": (lambda: networks.cnn(12, 3), {"type": "torch.cnn", "input": [1, 12, 12]}, (1, 12, 12)),
    "unet": (lambda: networks.UNet([4, 8, 16], 3, 3), {"type": "torch.unet", "channels": [4, 8, 16]}, (3, 14, 17)),
    **{
        f"resnet{depth}": (lambda depth=depth: resnet(depth), {"type": "torch.resnet", "depth": depth}, (3, 40, 40))
        for depth in (18, 34, 50)
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_each_model_steps_as_in_pytorch(train, name):
    build, model, shape = MODELS[name]
    start, site, rate = build(), samples(*shape, masks=name == "unet"), 0.02
    weights = train(start, {**model, "classes": 3}, [site], optimizer={"lr": rate})
    # Both sides then add in the same order, so that no ReLU near zero falls on different sides.
    network = copy.deepcopy(start).to(memory_format=torch.channels_last)
    site = site[0].to(memory_format=torch.channels_last), site[1]
    assert_same(weights, steps(network, site, torch.optim.SGD(network.parameters(), rate)), start)


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.rest = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))

    def forward(self, x):
        return self.rest(self.second(self.first(x).tanh()))


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_model_with_tied_weights_steps_as_in_pytorch_and_predicts(muster, simulate, arrays, tmp_path):
    start, site = Own(), samples(6)
    torch.jit.script(start).save(tmp_path / "job/own.pt")
    dataset = arrays(*site)
    trainer = {"batch_size": BATCH, "shuffle": False, "optimizer": {"lr": 0.1}}
    out = simulate([dataset], {"type": "torch.script", "file": "own.pt"}, trainer=trainer)
    network = copy.deepcopy(start)
    steps(network, site, torch.optim.SGD(network.parameters(), 0.1))
    assert_same(load_file(out / "model.safetensors"), network, start)
    muster("predict", out, "--input", dataset["test"]["x"], "--out", tmp_path / "p.csv")
    first = (tmp_path / "p.csv").read_text().splitlines()[1].split(",")
    assert [float(cell) for cell in first[2:]] == pytest.approx(
        network.eval()(site[0]).softmax(1)[0].tolist(), abs=1e-4
    )


OPTIMIZERS = {
    "sgd": (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01}),
    "adam": (torch.optim.Adam, {}),
    "adamw": (torch.optim.AdamW, {"lr": 0.05, "betas": [0.8, 0.9]}),
    "rmsprop": (torch.optim.RMSprop, {"momentum": 0.5}),
    "adagrad": (torch.optim.Adagrad, {"weight_decay": 0.1}),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_steps_as_in_pytorch(train, name):
    kind, options = OPTIMIZERS[name]
    start, site = networks.mlp(6, 10, 3), samples(6)
    weights = train(start, MLP, [site], optimizer={"type": name, **options})
    network = copy.deepcopy(start)
    assert_same(weights, steps(network, site, kind(network.parameters(), **options)), start)


def test_a_weighted_sum_of_losses_with_an_ignored_label(train):
    start, (x, y) = networks.UNet([4], 3, 3), samples(3, 6, 6, masks=True)
    y[:, 0] = 255
    by_class = torch.tensor([0.5, 1, 2])

    def loss(scores, labels):
        valid = labels != 255
        surprise = functional.cross_entropy(scores, labels, ignore_index=255, reduction="none")[valid]
        weights = by_class[labels[valid]]
        focal = (weights * (1 - (-surprise).exp()) ** 2 * surprise).sum() / weights.sum()
        truth = functional.one_hot(labels * valid, 3).permute(0, 3, 1, 2) * valid[:, None]
        chances = scores.softmax(1) * valid[:, None]
        dice = (2 * (chances * truth).sum((2, 3)) + 1) / ((chances + truth).sum((2, 3)) + 1)
        entropy = functional.cross_entropy(scores, labels, by_class, ignore_index=255)
        return 0.5 * entropy + 2 * focal + 3 * ((1 - dice) @ by_class).mean() / by_class.sum()

    weights = train(
        start,
        {"type": "torch.unet", "channels": [4], "classes": 3},
        [(x, y)],
        more={"data": {"ignore": 255}},
        loss={"cross_entropy": 0.5, "focal": 2, "dice": 3},
        class_weights=by_class.tolist(),
        optimizer={"lr": 0.1},
    )
    network = copy.deepcopy(start)
    assert_same(weights, steps(network, (x, y), torch.optim.SGD(network.parameters(), 0.1), loss), start)


def test_a_regression_with_fedprox_and_a_frozen_layer(train):
    start, site = networks.mlp(6, 10, 3), (torch.randn(5 * BATCH, 6), torch.randn(5 * BATCH, 3))
    weights = train(start, MLP, [site], problem="regression", fedprox=2, freeze=["0"], steps=5, optimizer={"lr": 0.1})
    network = copy.deepcopy(start)

    def loss(outputs, targets):
        pairs = zip(network.parameters(), start.parameters(), strict=True)
        return functional.mse_loss(outputs, targets) + sum((new - old).square().sum() for new, old in pairs)

    assert_same(weights, steps(network, site, torch.optim.SGD(network[2].parameters(), 0.1), loss), start)


SCHEDULES = [
    ({"type": "polynomial", "power": 2, "end_lr": 0.01, "over": 2}, lambda t: 0.19 * (1 - min(t, 2) / 2) ** 2 + 0.01),
    ({"type": "exponential", "gamma": 0.25}, lambda t: 0.2 * 0.25 ** (t / 4)),
    ({"type": "cosine", "warmup": 3}, lambda t: 0.1 * (1 + math.cos(math.pi * t / 4)) * min(1, (t + 1) / 3)),
]


@pytest.mark.parametrize(("schedule", "rate"), SCHEDULES)
def test_schedules_set_each_rounds_rate(train, schedule, rate):
    start, site = networks.mlp(6, 10, 3), samples(6)
    weights = train(start, MLP, [site], {"rounds": 4}, schedule=schedule, optimizer={"lr": 0.2})
    network = copy.deepcopy(start)
    for t in range(4):
        steps(network, site, torch.optim.SGD(network.parameters(), rate(t)))
    assert_same(weights, network, start)


class Yogi(torch.optim.Optimizer):
    """Zaheer and others, 2018, with Adam's corrections."""

    def __init__(self, parameters, lr, betas, eps):
        super().__init__(parameters, {})
        self.lr, self.betas, self.eps, self.steps = lr, betas, eps, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for parameter in self.param_groups[0]["params"]:
            m, v = (self.state[parameter].setdefault(key, torch.zeros_like(parameter)) for key in "mv")
            m.lerp_(parameter.grad, 1 - self.betas[0])
            v -= (1 - self.betas[1]) * (v - parameter.grad**2).sign() * parameter.grad**2
            first, second = (1 - beta**self.steps for beta in self.betas)
            parameter -= self.lr * m / first / ((v / second).sqrt() + self.eps)


SERVER_OPTIMIZERS = {
    "sgd": (torch.optim.SGD, {"lr": 0.5, "momentum": 0.9}),
    "sgd with nesterov": (torch.optim.SGD, {"lr": 0.5, "momentum": 0.9, "nesterov": True}),
    "adam": (torch.optim.Adam, {"lr": 0.01, "betas": [0.9, 0.99], "eps": 1e-3}),
    "yogi": (Yogi, {"lr": 0.01, "betas": [0.9, 0.5], "eps": 1e-3}),
    "adagrad": (torch.optim.Adagrad, {"lr": 0.01, "eps": 1e-3}),
    "adadelta": (torch.optim.Adadelta, {"lr": 1}),
    "rmsprop": (torch.optim.RMSprop, {"lr": 0.002, "eps": 1e-3}),
}


@pytest.mark.parametrize("name", SERVER_OPTIMIZERS)
def test_server_optimizers_step_parameters_and_leave_buffers_averaged(train, name):
    kind, options = SERVER_OPTIMIZERS[name]
    start, sites = networks.UNet([4], 3, 3), [samples(3, 4, 4, masks=True) for _ in range(2)]
    controller = {"rounds": 5, "server_optimizer": {"type": name.split()[0], **options}}
    weights = train(start, {"type": "torch.unet", "channels": [4], "classes": 3}, sites, controller)
    network = copy.deepcopy(start)
    optimizer = kind(network.parameters(), **options)
    for _ in range(5):
        local = [copy.deepcopy(network) for _ in sites]
        first, second = (
            steps(one, site, torch.optim.SGD(one.parameters(), 0.01)).state_dict()
            for one, site in zip(local, sites, strict=True)
        )
        for key, parameter in network.named_parameters():
            parameter.grad = parameter.detach() - (first[key] + second[key]) / 2
        for key, buffer in network.named_buffers():
            buffer.copy_((first[key] + second[key]) / 2)
        optimizer.step()
    assert_same(weights, network, start)


def test_gradients_with_a_server_optimizer_are_pooled_descent(train):
    start, sites = networks.mlp(6, 10, 3), [samples(6), samples(6)]
    controller = {"rounds": 5, "server_optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9}}
    weights = train(start, MLP, sites, controller, send="gradient")
    network = copy.deepcopy(start)
    optimizer = torch.optim.SGD(network.parameters(), 0.1, 0.9)
    x, y = (torch.cat([site[part][:BATCH] for site in sites]) for part in (0, 1))
    for _ in range(5):
        optimizer.zero_grad()
        functional.cross_entropy(network(x), y).backward()
        optimizer.step()
    assert_same(weights, network, start)


@pytest.mark.parametrize("send", ["weights", "diff"])
def test_scaffold_corrects_outside_the_optimizer(train, send):
    start, sites, rate = networks.mlp(6, 10, 3), [samples(6, classes=1), samples(6)], 0.05
    optimizer = {"lr": rate, "momentum": 0.5}
    weights = train(start, MLP, sites, {"rounds": 3, "scaffold": True}, optimizer=optimizer, send=send)
    flat, load = nn.utils.parameters_to_vector, nn.utils.vector_to_parameters
    network = copy.deepcopy(start)
    model = flat(network.parameters()).detach()
    shared, own = torch.zeros_like(model), torch.zeros(2, len(model))
    for _ in range(3):
        ends = []
        for site, correction in zip(sites, shared - own, strict=True):
            load(model.clone(), network.parameters())

            def correct(correction=correction):
                load(flat(network.parameters()) - rate * correction, network.parameters())

            steps(network, site, torch.optim.SGD(network.parameters(), **optimizer), after=correct)
            ends.append(flat(network.parameters()).detach())
        changes = (model - torch.stack(ends)) / (5 * rate) - shared
        own, shared, model = own + changes, shared + changes.mean(0), torch.stack(ends).mean(0)
    load(model, network.parameters())
    assert_same(weights, network, start)


def test_a_local_layers_control_variate_stays_at_the_site(simulate, arrays):
    out = simulate(
        [arrays(*samples(100))],
        {"type": "torch.mlp", "layers": [100, 100, 3]},
        controller={"rounds": 2, "scaffold": True},
        filters=[{"type": "exclude", "tensors": ["0.weight"]}],
    )
    assert json.loads((out / "rounds.jsonl").read_text().splitlines()[1])["bytes"]["up"] < 100 * 100 * 4


def test_pretrained_weights_get_a_new_head_and_batchnorm_counts_on_across_sites(simulate, arrays, tmp_path):
    published = networks.ResNet(18, 1000).state_dict()
    published["bn1.num_batches_tracked"] += 2**53
    save_file(published, tmp_path / "job/r18.safetensors")
    model = {"type": "torch.resnet", "depth": 18, "weights": "r18.safetensors"}
    # 17 samples would leave BatchNorm a last batch of one.
    sites = [arrays(torch.randint(256, (17, 16, 16), dtype=torch.uint8), torch.arange(17) % 2) for _ in range(2)]
    trainer = {"batch_size": 8, "freeze": ["layer1"]}
    out = simulate(sites, model, controller={"rounds": 2}, trainer=trainer, data={"classes": ["a", "b"]})
    weights = load_file(out / "model.safetensors")
    networks.ResNet(18, 2).load_state_dict(weights, strict=True)
    assert weights["bn1.num_batches_tracked"].item() == 2**53 + 4
    assert all(torch.equal(weights[name], published[name]) for name in published if name.startswith("layer1."))

    out = simulate(sites, {**model, "depth": 34}, check=False)
    assert (
        'r18.safetensors has no tensor "layer1.2.conv1.weight"'
        in json.loads((out / "summary.json").read_text())["reason"]
    )
