"""JPEGs and TorchScript files as cameras and people make them, and several findings for one patient."""

import io
import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from sklearn import metrics
from tables import classifier_job

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def jpeg(mode="RGB", **options):
    out = io.BytesIO()
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, len(mode)), np.uint8)
    Image.frombytes(mode, (8, 8), pixels.tobytes()).save(out, "JPEG", **options)
    return out.getvalue()


def changed(contents, marker, offset, new, length=None):
    at = contents.index(marker) + offset
    return contents[:at] + new + contents[at + (len(new) if length is None else length) :]


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


JPEGS = {
    "stray bytes": changed(jpeg(), b"\xff\xdb", 0, b"\0\0\0", 0),
    "stray bytes, turned": changed(jpeg(exif=turned()), b"\xff\xe1", 0, b"\0\0\0", 0),
    "Samsung's SOS": changed(jpeg(), b"\xff\xda", 11, b"\0\0\0"),
    "JFIF 2": changed(jpeg(), b"JFIF\0", 5, b"\2"),
    "a bad ICC marker": changed(jpeg(icc_profile=b"x" * 200), b"ICC_PROFILE\0", 12, b"\7\2"),
    "CMYK": jpeg("CMYK"),
    "CMYK, turned": jpeg("CMYK", exif=turned()),
}


def test_a_jpeg_with_a_harmless_flaw_has_pillows_pixels_and_a_cut_one_fails(muster, simulate, bench, tmp_path):
    for number, contents in enumerate(JPEGS.values()):
        for form in ["jpg", "png"]:
            (tmp_path / f"{form}/{number % 2}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"jpg/{number % 2}/{number}.jpg").write_bytes(contents)
        ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGB").save(
            tmp_path / f"png/{number % 2}/{number}.png"
        )
    ours, pillows = (
        simulate([{"format": "images", "train": tmp_path / form}], {"type": "torch.mlp", "layers": [192, 2]})
        for form in ["jpg", "png"]
    )
    assert (ours / "model.safetensors").read_bytes() == (pillows / "model.safetensors").read_bytes()
    for cut in [jpeg()[:-30], jpeg()[:-30] + b"\xff\xd9", JPEGS["stray bytes"][:-30]]:
        (tmp_path / "cut.jpg").write_bytes(cut)
        assert (
            "cannot be decoded"
            in muster("predict", ours, "--input", tmp_path / "cut.jpg", "--out", tmp_path / "p.csv", check=False).stderr
        )


class Scaled(torch.nn.Module):
    def __init__(self, middle=None):
        super().__init__()
        self.register_buffer("scale", torch.full((2,), 3.0), persistent=False)
        self.register_buffer("shift", torch.ones(2))
        self.middle, self.last = middle or torch.nn.Identity(), torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.last(self.middle(x * self.scale + self.shift))


@pytest.fixture
def train_script(simulate, arrays):
    data = arrays(np.random.default_rng(0).normal(size=(20, 2)).astype(np.float32), np.arange(20) % 2)
    return lambda **options: simulate([data], {"type": "torch.script", "file": "net.pt", **options}, check=False)


@pytest.mark.parametrize(
    ("layer", "training"), [(torch.nn.Dropout(), True), (torch.nn.Dropout(), False), (torch.nn.BatchNorm1d(2), True)]
)
def test_a_traced_model_that_has_two_modes_is_refused(train_script, tmp_path, layer, training):
    network = Scaled(layer).train(training)
    torch.jit.trace(network, torch.ones(3, 2), check_trace=False).save(tmp_path / "job/net.pt")
    assert "as torch.jit.trace leaves it" in json.loads((train_script() / "summary.json").read_text())["reason"]
    torch.jit.script(network).save(tmp_path / "job/net.pt")
    assert json.loads((train_script() / "summary.json").read_text())["state"] == "completed"


def test_a_result_without_the_non_persistent_buffers_loads(train_script, bench, tmp_path):
    torch.jit.script(Scaled()).save(tmp_path / "job/net.pt")
    result, network = train_script(non_persistent=["scale"]), Scaled()
    network.load_state_dict(load_file(result / "model.safetensors"))
    np.save(tmp_path / "new.npy", np.float32([[0.5, -1]]))
    (row,) = bench.predict(result, tmp_path / "new.npy")
    assert float(row["p_1"]) == pytest.approx(network(torch.tensor([[0.5, -1]])).softmax(1)[0, 1].item(), abs=1e-6)


def test_an_exported_model_gets_the_way_on(muster, bench):
    job = bench.job_folder(classifier_job(model={"type": "torch.script", "file": "net.pt2"}))
    torch.export.save(torch.export.export(Scaled(), (torch.ones(3, 2),)), job / "net.pt2")
    assert "from torch.export" in muster("job", "check", job, check=False).stderr
    (job / "net.pt2").rename(job / "net.pt")
    ran = muster("simulate", job, "--set", "model.file=net.pt", "--sites", 1, "--out", job.parent / "out", check=False)
    assert "from torch.export" in ran.stderr


FINDINGS = ["edema", "effusion", "nodule"]


def multilabel_job(count, **trainer):
    return classifier_job(
        {"rounds": 1, "evaluate": {"test": {}}},
        {"problem": "multilabel", "batch_size": 1000, **trainer},
        data={"classes": FINDINGS[:count], "columns": ["a", "b"], "standardize": False},
        model={"type": "torch.mlp", "layers": [2, count], "weights": "start.safetensors"},
    )


def run_multilabel(bench, job, start):
    folder, out = bench.job_folder(job), bench.folder / f"result-{next(bench.runs)}"
    save_file(start.state_dict(), folder / "start.safetensors")
    bench.muster("simulate", folder, "--sites", bench.sites, "--out", out)
    return out


@pytest.mark.parametrize("count", [2, 3])
def test_findings_are_trained_as_in_pytorch_and_scored_as_in_scikit_learn(bench, count):
    draw = np.random.default_rng(count)
    x = draw.normal(size=(200, 2)).round(3)
    y = (x @ draw.normal(size=(2, count)) + draw.normal(size=(200, count)) > 0.3) * 1
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, count))
    names, weights = FINDINGS[:count], [2.0, 1.0, 0.5][:count]
    for site, rows in [("columns", slice(0, 120)), ("lists", slice(120, 200))]:
        labels = (
            dict(zip(names, y[rows].T, strict=True))
            if site == "columns"
            else {"sick": ["|".join(np.array(names)[row > 0]) for row in y[rows]]}
        )
        table = {"a": x[rows, 0], "b": x[rows, 1], **labels}
        bench.site(site, {"label": list(labels)[::-1]}, train=table, test=table)
    result = run_multilabel(bench, multilabel_job(count, class_weights=weights), network)

    inputs, targets = torch.tensor(x).float(), torch.tensor(y).float()
    torch.nn.functional.binary_cross_entropy_with_logits(
        network(inputs), targets, pos_weight=torch.tensor(weights)
    ).backward()
    torch.optim.SGD(network.parameters(), 0.5).step()
    torch.testing.assert_close(load_file(result / "model.safetensors"), dict(network.state_dict()))
    chances = network(inputs).sigmoid().detach().numpy()
    scores = json.loads((result / "summary.json").read_text())["metrics"]["test"]
    assert scores["accuracy"] == pytest.approx(1 - metrics.hamming_loss(y, chances >= 0.5))
    for mean in ["macro", "micro", "weighted"]:
        assert scores[f"f1_{mean}"] == pytest.approx(metrics.f1_score(y, chances >= 0.5, average=mean))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y, chances), abs=scores["auc_bound"] + 1e-3)
    for row, own in zip(bench.predict(result, bench.sites / "columns/test.csv"), chances[:120], strict=True):
        assert [float(row[f"p_{name}"]) for name in names] == pytest.approx(own, abs=1e-5)
        assert row["class"] == "|".join(np.array(names)[own >= 0.5])


def test_an_unknown_finding_counts_in_no_loss(bench):
    network = torch.nn.Sequential(torch.nn.Linear(2, 2))
    table = {"a": np.arange(9) / 7, "b": [1] * 9, "edema": ["yes", "no", "no"] * 3, "effusion": [""] * 9}
    bench.site("site", {"label": FINDINGS[:2]}, train=table, test=table)
    trained = load_file(run_multilabel(bench, multilabel_job(2), network) / "model.safetensors")
    assert list((trained["0.weight"] == network[0].weight).all(1)) == [False, True]
    models = []
    for extra in [0, 4]:
        table = {
            "a": np.arange(9 + extra),
            "b": [1] * (9 + extra),
            "sick": ["edema", "", "effusion"] * 3 + ["NA"] * extra,
        }
        bench.site("site", train=table, test=table)
        models.append(load_file(run_multilabel(bench, multilabel_job(2), network) / "model.safetensors"))
    torch.testing.assert_close(*models)
