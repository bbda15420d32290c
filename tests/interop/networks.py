"""The built-in models in plain PyTorch, as a user would write them to load Muster's weights."""

import itertools

import torch
from torch import nn
from torch.nn import functional


def mlp(*widths):
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def cnn(side=28, classes=10):
    layers = [
        layer for pair in [(1, 16), (16, 32)] for layer in (nn.Conv2d(*pair, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2))
    ]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * (side // 4) ** 2, classes))


def conv(inputs, outputs, kernel, stride=1):
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class Block(nn.Module):
    def __init__(self, inputs, width, stride, bottleneck):
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            shapes = [(inputs, width, 1), (width, width, 3, stride), (width, self.outputs, 1)]
        else:
            shapes = [(inputs, width, 3, stride), (width, width, 3)]
        self.depth = len(shapes)
        for number, shape in enumerate(shapes, 1):
            self.add_module(f"conv{number}", conv(*shape))
            self.add_module(f"bn{number}", nn.BatchNorm2d(shape[1]))
        self.downsample = nn.Identity()
        if stride > 1 or inputs != self.outputs:
            self.downsample = nn.Sequential(conv(inputs, self.outputs, 1, stride), nn.BatchNorm2d(self.outputs))

    def forward(self, inputs):
        x = inputs
        for number in range(1, self.depth + 1):
            x = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(x))
            x = (x + self.downsample(inputs) if number == self.depth else x).relu()
        return x


class ResNet(nn.Module):
    def __init__(self, depth, classes):
        super().__init__()
        self.conv1, self.bn1, inputs = conv(3, 64, 7, 2), nn.BatchNorm2d(64), 64
        for level, count in enumerate([2, 2, 2, 2] if depth == 18 else [3, 4, 6, 3]):
            layer = nn.Sequential()
            for index in range(count):
                layer.append(Block(inputs, 64 << level, 2 if level and not index else 1, depth == 50))
                inputs = layer[-1].outputs
            self.add_module(f"layer{level + 1}", layer)
        self.fc = nn.Linear(inputs, classes)

    def forward(self, x):
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class UNet(nn.Module):
    def __init__(self, widths, channels, classes):
        super().__init__()

        def twice(inputs, outputs):
            pairs = [(conv(width, outputs, 3), nn.BatchNorm2d(outputs), nn.ReLU()) for width in (inputs, outputs)]
            return nn.Sequential(*itertools.chain(*pairs))

        rising = list(itertools.pairwise(reversed(widths)))
        self.down = nn.ModuleList(twice(*pair) for pair in itertools.pairwise([channels, *widths]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in rising)
        self.merge = nn.ModuleList(twice(2 * width, width) for _, width in rising)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x):
        height, width = x.shape[2:]
        unit = 2 ** len(self.up)
        skipped = [self.down[0](functional.pad(x, (0, -width % unit, 0, -height % unit)))]
        for level in self.down[1:]:
            skipped.append(level(functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skipped.pop(), up(x)], 1))
        return self.head(x)[:, :, :height, :width]
