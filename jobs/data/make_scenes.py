"""Composes scenes with masks from Fashion-MNIST, for the example job fashion-unet. Needs NumPy and Pillow."""

import argparse
import gzip
import pathlib

import numpy as np
from PIL import Image

SIDE = 64
SITE = """datasets:
  scenes:
    format: masks
    values: [0, 255]
    holdout: {val: 0.1}
    train: {images: train/images, masks: train/masks}
    test: {images: test/images, masks: test/masks}
"""


def write_scenes(source: pathlib.Path, count: int, out: pathlib.Path) -> None:
    """Each scene has up to three garments on blotches that are as bright as they are."""
    garments = np.frombuffer(gzip.decompress(source.read_bytes()), np.uint8, offset=16).reshape(-1, 28, 28)
    random = np.random.default_rng(count)
    for kind in ("images", "masks"):
        (out / kind).mkdir(parents=True)
    for number in range(count):
        blotches = Image.fromarray(random.integers(200, size=(8, 8), dtype=np.uint8)).resize((SIDE, SIDE))
        scene, mask = np.array(blotches, float), np.zeros((SIDE, SIDE), np.uint8)
        for garment in random.choice(garments, random.integers(1, 4)):
            top, left = random.integers(SIDE - 27, size=2)
            place, cloth = np.s_[top : top + 28, left : left + 28], garment > 25
            scene[place][cloth], mask[place][cloth] = garment[cloth], 255
        scene = (scene + random.normal(0, 12, scene.shape)).clip(0, 255)
        Image.fromarray(scene.astype(np.uint8)).save(out / f"images/{number}.png")
        Image.fromarray(mask).save(out / f"masks/{number}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fashion", type=pathlib.Path, help="the folder with Fashion-MNIST's four files")
    parser.add_argument("out", type=pathlib.Path, help="gets site.yml and the scenes")
    parser.add_argument("--scenes", type=int, default=1000, help="how many to train on")
    arguments = parser.parse_args()
    write_scenes(arguments.fashion / "train-images-idx3-ubyte.gz", arguments.scenes, arguments.out / "train")
    write_scenes(arguments.fashion / "t10k-images-idx3-ubyte.gz", arguments.scenes // 4, arguments.out / "test")
    (arguments.out / "site.yml").write_text(SITE)
