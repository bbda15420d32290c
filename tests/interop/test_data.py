"""Images and arrays as other tools write them, and `muster data split` on each format."""

import csv
import io
import json
import re

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from safetensors.numpy import save_file
from torch.nn import functional

random = np.random.default_rng(0)


def noise(*shape, dtype=np.uint8):
    return random.integers(np.iinfo(dtype).max + 1, size=shape).astype(dtype)


@pytest.fixture
def seen(muster, tmp_path):
    """What a model gets as its inputs, by id: that of this result folder gives them back."""
    result = tmp_path / "result"
    result.mkdir()
    with pytest.warns(match="jit"):
        torch.jit.script(torch.nn.Flatten()).save(result / "flat.pt")
    save_file({}, result / "model.safetensors")

    def run(path, *flags, **data):
        model = {"type": "torch.script", "file": "flat.pt"}
        inference = {"format": 1, "model": model, "data": {"problem": "regression", **data}}
        (result / "inference.json").write_text(json.dumps(inference))
        ran = muster("predict", result, "--input", path, "--out", tmp_path / "seen.csv", *flags, check=False)
        if ran.returncode != 0:
            return ran.stderr
        with open(tmp_path / "seen.csv", newline="") as text:
            return {row[0]: np.array(row[1:], float) for row in list(csv.reader(text))[1:]}

    return run


@pytest.mark.parametrize("channels", [1, 3])
def test_images_of_every_kind_and_size_are_what_pillow_and_pytorch_make_of_them(seen, tmp_path, channels):
    folder = tmp_path / "images"
    (folder / "__MACOSX").mkdir(parents=True)
    for litter in [".DS_Store", "Thumbs.db", "._grey.png", "__MACOSX/x"]:
        (folder / litter).write_bytes(b"\0")
    colour = Image.fromarray(noise(30, 17, 3))
    images = {
        "grey.png": Image.fromarray(noise(5, 7)),
        "colour.png": colour,
        "alpha.png": Image.fromarray(noise(12, 9, 4)),
        "grey alpha.png": Image.fromarray(noise(13, 40, 2)),
        "deep.png": Image.fromarray(noise(25, 25, dtype=np.uint16)),
        "palette.png": colour.quantize(13),
        "one bit.png": colour.convert("1"),
        "colour.JPG": colour,
        "grey.jpeg": colour.convert("L"),
    }
    for name, image in images.items():
        image.save(folder / name)
    colour.save(folder / "really a jpeg.png", "JPEG", progressive=True)

    got = seen(folder, resize=[12, 9], channels=channels, normalize={"mean": [0.5, 0.4, 0.3][:channels], "std": 0.25})
    assert set(got) == {*images, "really a jpeg.png"}
    for name, values in got.items():
        image = Image.open(folder / name)
        alpha = np.array(image)[..., -1:] / 255 if "alpha" in name else 1
        pixels = (
            np.array(image)[..., None].repeat(3, 2) / 65535 if "deep" in name else np.array(image.convert("RGB")) / 255
        )
        pixels = pixels * alpha + 1 - alpha
        planes = torch.tensor(pixels @ [[0.299], [0.587], [0.114]] if channels == 1 else pixels).permute(2, 0, 1)
        planes = functional.interpolate(planes[None], (12, 9), mode="bilinear", antialias=True)
        expected = (planes - torch.tensor([0.5, 0.4, 0.3][:channels])[:, None, None]) / 0.25
        assert values == pytest.approx(expected.flatten().numpy(), abs=1e-4), name


def encoded(kind):
    file = io.BytesIO()
    Image.fromarray(noise(40, 40)).save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("scan.nii.gz", b"", "DICOM or NIfTI; convert it by the recipe in docs/data.md"),
        ("IM0001", bytes(128) + b"DICM", "DICOM or NIfTI"),
        ("slide.tiff", b"II", "neither PNG nor JPEG"),
        ("cut.png", encoded("PNG")[:400], "cannot be decoded (it is cut short)"),
        ("cut.jpg", encoded("JPEG")[:700], "cannot be decoded (Premature end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_usable_image_is_named(seen, tmp_path, name, contents, cause):
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / name).write_bytes(contents)
    assert re.search(f"{name}: .*{re.escape(cause)}", seen(tmp_path / "images"))


def test_arrays_keep_their_values_but_for_images_of_bytes(seen, tmp_path):
    def first(array, *flags):
        np.save(tmp_path / "x.npy", array)
        got = seen(tmp_path / "x.npy", *flags)
        return got if isinstance(got, str) else got["1"].tolist()

    assert first(np.array([[65535, 2]], np.uint16)) == [65535, 2]
    assert first(np.array([[0.5, -3]], np.float16)) == [0.5, -3]
    image = noise(2, 6, 5, 3)
    assert "channels_last: true" in first(image)
    assert first(image, "--set", "channels_last=true") == pytest.approx(image[0].transpose(2, 0, 1).ravel() / 255)
    assert first(np.arange(6.0).reshape(3, 2).T) == [0, 2, 4]
    assert "dtype |O is not supported" in first(np.array([[None]]))
    assert "at index 1: an array holds a NaN" in first(np.array([[1], [np.nan]]))


LABELS = np.array([0] * 12 + [1] * 8)


def make_dataset(kind, folder):
    names = [f"{['cat', 'dog'][label]}/{row}.png" for row, label in enumerate(LABELS)]
    for root in ["images", "masks"]:
        for name, label in zip(names, LABELS, strict=True):
            (folder / root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.full((4, 4), label, np.uint8) if root == "masks" else noise(4, 4)).save(
                folder / root / name
            )
    x = noise(20, 3, 32, 32)
    table = {"file": names, "note": ['a;"b"\nc'] * 20, "label": LABELS, "patient": np.arange(20) // 2}
    with open(folder / "t.csv", "w", newline="") as text:
        csv.writer(text, delimiter=";").writerows([["A title"], table, *zip(*table.values(), strict=True)])
    parquet.write_table(pa.table(table), folder / "t.parquet")
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", LABELS)
    save_file({"x": x, "y": LABELS}, folder / "xy.safetensors")
    records = np.c_[LABELS.astype(np.uint8), x.reshape(20, -1)]
    records[:7].tofile(folder / "1.bin")
    records[7:].tofile(folder / "2.bin")
    return {
        "folders": {"format": "images", "train": "images"},
        "listed": {"format": "images", "skip_rows": 1, "train": {"images": "images", "labels": "t.csv"}},
        "masks": {"format": "masks", "train": {"images": "images", "masks": "masks"}},
        "csv": {"format": "csv", "skip_rows": 1, "train": "t.csv"},
        "parquet": {"format": "parquet", "train": "t.parquet"},
        "npy": {"format": "npy", "train": {"x": "x.npy", "y": "y.npy"}},
        "safetensors": {"format": "safetensors", "train": {"x": "xy.safetensors", "y": "xy.safetensors"}},
        "cifar10": {"format": "cifar10", "train": ["1.bin", "2.bin"]},
    }[kind]


@pytest.mark.parametrize("kind", ["folders", "listed", "masks", "csv", "parquet", "npy", "safetensors", "cifar10"])
def test_each_format_is_split_whole_and_its_parts_can_be_read(muster, tmp_path, kind):
    def split(config, sites, out):
        printed = muster("data", "split", config, "--dataset", "d", "--sites", sites, "--out", tmp_path / out).stdout
        head, *rows = (line.split() for line in printed.splitlines())
        return [{name: cell for name, cell in zip(head, row, strict=True) if cell != "0"} for row in rows]

    dataset = make_dataset(kind, tmp_path) | {"holdout": {"val": 0.2}}
    (tmp_path / "site.yml").write_text(json.dumps({"datasets": {"d": dataset}}))
    counts = split(tmp_path / "site.yml", 2, "out")
    assert [row["SPLIT"] for row in counts] == ["train", "val"] * 2
    train, val, other_train, other_val = (int(row["SAMPLES"]) for row in counts)
    assert abs(train - other_train) <= 1 and abs(val - other_val) <= 1 and 0 < val + other_val < 10
    classes = ["cat", "dog"] if kind == "folders" else ["0", "1"]
    assert [sum(int(row.get(name, 0)) for row in counts) for name in classes] == [12, 8]
    assert split(tmp_path / "out/site-1/site.yml", 1, "again") == counts[:2]
    if kind == "npy":
        parts = np.concatenate([np.load(file) for file in (tmp_path / "out").glob("*/*-x.npy")])
        assert sorted(map(bytes, parts)) == sorted(map(bytes, np.load(tmp_path / "x.npy")))


def test_a_split_keeps_a_column_of_measurements_and_the_sites_interpreter(muster, tmp_path):
    y = random.normal(size=(6, 1))
    np.save(tmp_path / "x.npy", noise(6, 2))
    np.save(tmp_path / "y.npy", y)
    dataset = {"format": "npy", "train": {"x": "x.npy", "y": "y.npy"}}
    (tmp_path / "site.yml").write_text(json.dumps({"datasets": {"d": dataset}, "python": "venv/bin/python"}))
    muster("data", "split", tmp_path / "site.yml", "--dataset", "d", "--sites", 1, "--out", tmp_path / "out")
    assert np.array_equal(np.load(tmp_path / "out/site-1/train-y.npy"), y)
    assert str(tmp_path / "venv/bin/python") in (tmp_path / "out/site-1/site.yml").read_text()


def test_sites_that_lack_a_class_agree_on_the_others(simulate, tmp_path):
    sites = []
    for site, classes in enumerate([["light"], ["dark", "light"]]):
        for name in classes:
            (tmp_path / f"{site}/{name}").mkdir(parents=True)
            for row in range(8):
                pixels = noise(6 + row, 9, 3) // 2 + (128 if name == "light" else 0)
                Image.fromarray(pixels).save(tmp_path / f"{site}/{name}/{row}.jpg")
        sites.append({"format": "images", "train": tmp_path / str(site), "test": tmp_path / str(site)})

    def summary(**data):
        controller = {"rounds": 5, "evaluate": {"test": {}}}
        trainer = {"epochs": 5, "optimizer": {"lr": 0.05}, "augment": {"flip": True, "crop": 1}}
        model = {"type": "torch.cnn", "channels": [4], "kernel": 3}
        out = simulate(sites, model, controller=controller, trainer=trainer, data=data, check=False)
        return json.loads((out / "summary.json").read_text())

    data = {"classes": ["dark", "light"], "resize": 8, "normalize": {"mean": 0.5, "std": 0.2}}
    assert summary(**data)["metrics"]["test"]["accuracy"] == 1
    reason = summary(classes=data["classes"])["reason"]
    assert "set data.resize" in reason
    assert ".jpg" not in reason
