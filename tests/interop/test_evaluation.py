"""Pooled metrics are scikit-learn's on the pooled predictions, which `muster predict` gives."""

import csv
import json

import networks
import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from safetensors.torch import load_file
from sklearn import metrics

EVALUATE = {"rounds": 3, "evaluate": {"test": {"best": "loss"}}}
ADAM = {"batch_size": 16, "optimizer": {"type": "adam", "lr": 0.02}}


def read_csv(file):
    with open(file, newline="") as text:
        return list(csv.DictReader(text))


def reported(out):
    return json.loads((out / "summary.json").read_text())["metrics"]["test"]


def from_counts(truth, predicted, classes, weights=None):
    present = [one for one in classes if one in truth or one in predicted]
    expected = {"accuracy": metrics.accuracy_score(truth, predicted, sample_weight=weights)}
    for mean in ["macro", "micro", "weighted"]:
        options = {"labels": classes, "average": mean, "sample_weight": weights}
        scores = metrics.precision_recall_fscore_support(truth, predicted, zero_division=np.nan, **options)
        expected |= dict(zip([f"precision_{mean}", f"recall_{mean}", f"f1_{mean}"], scores[:3], strict=True))
        expected[f"iou_{mean}"] = metrics.jaccard_score(truth, predicted, **options | {"labels": present})
    return expected


@pytest.mark.parametrize("classes", [2, 4])
def test_classes(muster, simulate, arrays, tmp_path, classes):
    random = np.random.default_rng(classes)
    y = np.concatenate([np.zeros(30, int), random.integers(classes, size=470)])
    x = random.normal(size=(500, 5)) + np.eye(5)[y]
    parts = [slice(0, 30), slice(30, 130), slice(130, 500)]
    # Of five classes, one occurs nowhere.
    names = ["=a", "b,b", "c", "d", "absent"][: 2 if classes == 2 else 5]
    model = {"type": "torch.mlp", "layers": [5, 8, len(names)]}
    sites = [arrays(x[part], y[part]) for part in parts]
    out = simulate(sites, model, controller=EVALUATE, trainer=ADAM, data={"classes": names})
    muster("predict", out, "--input", arrays(x, y)["test"]["x"], "--out", tmp_path / "p.csv", "--best", "test")
    rows = read_csv(tmp_path / "p.csv")
    chances = np.array([[float(row[f"p_{name}"]) for name in names] for row in rows])
    predicted = chances.argmax(1)
    assert [row["class"] for row in rows] == [["'=a", *names[1:]][one] for one in predicted]

    best = json.loads((out / "summary.json").read_text())["best"]["test"]
    expected = from_counts(y, predicted, list(range(len(names))))
    expected["loss"] = metrics.log_loss(y, chances, labels=range(len(names)))
    assert {name: best["metrics"][name] for name in expected} == pytest.approx(expected, abs=1e-6)
    ranked = [1] if classes == 2 else range(classes)
    bound = best["metrics"]["auc_bound"]
    assert 0 < bound < 0.03
    for name, score, within in [
        ("auc", metrics.roc_auc_score, bound),
        ("auprc", metrics.average_precision_score, 0.01),
    ]:
        exact = np.mean([score(y == c, chances[:, c]) for c in ranked])
        assert best["metrics"][name] == pytest.approx(exact, abs=within)
    assert set(best["metrics"]) == {*expected, "auc", "auprc", "auc_bound"}

    table = read_csv(out / "best/test.csv")
    recalls = metrics.recall_score(y, predicted, average=None)
    assert [float(row["recall"]) for row in table[:classes]] == pytest.approx(recalls[:classes])
    assert all(row["recall"] == row["auc"] == "" for row in table[classes:])
    own = {row["site"]: row for row in read_csv(out / "history/test.csv") if int(row["round"]) == best["round"]}
    for number, part in enumerate(parts, 1):
        assert float(own[f"site-{number}"]["accuracy"]) == pytest.approx((predicted == y)[part].mean())
    assert own["site-1"]["auc"] == ""


def test_a_regression_on_tables_that_differ_in_format_and_order(muster, simulate, tmp_path):
    random = np.random.default_rng(1)
    age, ward = random.normal(60, 15, 300) + np.repeat([0, 20], [100, 200]), random.choice(["A", "B", "C"], 300)
    stay, weight = age / 20 + (ward == "B") + random.normal(0, 0.1, 300), random.integers(1, 4, 300)
    age[random.random(300) < 0.1] = np.nan
    columns = {"id": [f"p{row}" for row in range(300)], "age": age, "ward": ward, "stay": stay, "w": weight}
    whole = pa.table(columns).set_column(2, "ward", pa.array(ward).dictionary_encode())
    parquet.write_table(whole, tmp_path / "all.parquet")
    parquet.write_table(whole.slice(100), tmp_path / "b.parquet")
    lines = [";".join(str(columns[name][row]) for name in reversed(columns)) for row in range(100)]
    (tmp_path / "a.csv").write_text("\n".join([";".join(reversed(columns)), *lines]))
    sites = [
        {"format": file.suffix[1:], "label": "stay", "weight": "w", "train": file, "test": file}
        for file in (tmp_path / "a.csv", tmp_path / "b.parquet")
    ]
    out = simulate(
        sites,
        {"type": "torch.mlp", "layers": [4, 8, 1]},
        controller=EVALUATE,
        trainer={**ADAM, "problem": "regression", "epochs": 3},
        data={"columns": ["ward", "age"], "categorical": {"ward": ["C", "B", "A"]}},
    )
    statistics = json.loads((out / "inference.json").read_text())["statistics"]
    assert statistics == pytest.approx({"mean age": np.nanmean(age), "deviation age": np.nanstd(age)})

    muster("predict", out, "--input", tmp_path / "all.parquet", "--id", "id", "--out", tmp_path / "p.csv")
    rows = read_csv(tmp_path / "p.csv")
    assert [row["id"] for row in rows] == columns["id"]
    predicted = np.array([float(row["value"]) for row in rows])
    network = networks.mlp(4, 8, 1)
    network.load_state_dict(load_file(out / "model.safetensors"))
    inputs = np.c_[ward == "C", ward == "B", ward == "A", np.nan_to_num((age - np.nanmean(age)) / np.nanstd(age))]
    assert predicted == pytest.approx(network(torch.tensor(inputs).float())[:, 0].detach().numpy(), abs=1e-5)
    scores = {
        "loss": metrics.mean_squared_error,
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    expected = {name: score(stay, predicted, sample_weight=weight) for name, score in scores.items()}
    assert reported(out) == pytest.approx(expected, rel=1e-5)
    assert expected["r2"] > 0.5


def test_masks(muster, simulate, tmp_path):
    random = np.random.default_rng(2)
    truth = random.integers(3, size=(24, 3, 4)).repeat(4, 1).repeat(4, 2)
    images = (truth * 80 + random.integers(96, size=truth.shape)).astype(np.uint8)
    truth[:, 0] = 9
    sites = []
    for site, values in enumerate([np.array([0, 1, 2, *[9] * 7]), np.array([0, 128, 255, *[9] * 7])]):
        split = {kind: tmp_path / kind / str(site) for kind in ("images", "masks")}
        for folder in split.values():
            folder.mkdir(parents=True)
        for row in range(site, 24, 2):
            Image.fromarray(images[row]).save(split["images"] / f"{row}.png")
            mask = Image.fromarray(values[truth[row]].astype(np.uint8))
            if site == 0:
                mask.putpalette(random.integers(256, size=30).tolist())
            mask.save(split["masks"] / f"{row}.PNG")
        sites.append({"format": "masks", "values": values[:3].tolist(), "train": split, "test": split})
    data = {"classes": ["ground", "leaf", "stem"], "ignore": 9, "channels": 1}
    model = {"type": "torch.unet", "channels": [4, 8]}
    out = simulate(sites, model, controller=EVALUATE, trainer={**ADAM, "epochs": 20}, data=data)

    muster("predict", out, "--input", tmp_path / "images", "--out", tmp_path / "predicted")
    predicted = np.array([Image.open(tmp_path / f"predicted/{row % 2}/{row}.png") for row in range(24)])
    expected = from_counts(truth[truth != 9], predicted[truth != 9], [0, 1, 2])
    # A batch of another size may round a near-tie in 4,000 pixels the other way.
    assert {name: reported(out)[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert expected["iou_macro"] > 0.5

    inference = json.loads((out / "inference.json").read_text())
    (out / "inference.json").write_text(json.dumps(inference | {"data": inference["data"] | {"resize": [8, 8]}}))
    muster("predict", out, "--input", tmp_path / "images/0/0.png", "--out", tmp_path / "small")
    assert Image.open(tmp_path / "small/0.png").size == (16, 12)
