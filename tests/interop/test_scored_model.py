"""The model that you use is the model that was scored."""

import json
import re

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from examples import EXAMPLES, JOBS, Example, read_idx
from federation import wait_until
from PIL import Image, ImageOps
from safetensors.numpy import load_file, save_file
from sklearn.metrics import roc_auc_score
from study import Study, boosting_job
from tables import classifier_job, log_loss, patients, read_csv, write_csv

LOCAL = {"type": "exclude", "tensors": "0.bias"}
ROUNDS = "server.controllers.0.rounds"


@pytest.fixture
def study(program, tmp_path):
    with Study(program, tmp_path) as running:
        running.set_policy({}, label="sick", na=["-999"])
        for split, first in [("train", 0), ("test", 1000)]:
            write_csv(running.table(split=split), mrn=range(first, first + 60), **patients(60, len(split)))
        yield running


def refusal(study, job, *flags):
    ran = study.run("lead", "job", "clone", job, *flags)
    assert ran.returncode == 2, ran.stdout
    return ran.stderr


def test_a_clone_reads_data_as_its_model_was_trained_to_and_has_rounds_to_run(study):
    job = study.complete(classifier_job()).id
    for change in [
        "data.classes=[yes, no]",
        "data.columns=[b, a]",
        "data.standardize=false",
        "data.categorical={a: [0]}",
    ]:
        assert f"another {change.split('=')[0]}" in refusal(
            study, job, "--from-round", "last", "--set", f"{ROUNDS}=4", "--set", change
        )
    assert "no rounds left after round 3" in refusal(study, job, "--from-round", "last")
    study.table().write_text(study.table().read_text().replace("yes", "ill"))
    assert study.go_on(job, {ROUNDS: 4, "data.classes": ["no", "ill"]}).summary["rounds"] == 4
    study.table().write_text(study.table().read_text().replace("ill", "yes"))
    assert study.finish(study.admin("job", "clone", job, "--set", "data.columns=[b, a]")).state == "completed"


def test_a_clone_of_a_job_that_stopped_early_trains_on(study):
    stopping = {"split": "test", "patience": 1, "min_delta": 100}
    first = study.complete(classifier_job({"rounds": 6, "evaluate": {"test": {}}, "early_stopping": stopping}))
    assert (first.summary["rounds"], first.summary["use_best"]) == (2, "test")
    clone = study.go_on(first.id, {"server.controllers.0.early_stopping.patience": 10})
    assert clone.summary["rounds"] == 6 and "use_best" not in clone.summary


def test_local_layers_never_start_afresh_in_silence_or_outlive_their_filter(study):
    job = study.complete(classifier_job({"rounds": 4}, filters=[LOCAL])).id
    assert "had saved state in round 3" in refusal(study, job, "--from-round", 3)
    clone = study.go_on(job, {ROUNDS: 5, "site.task_result_filters": []})
    own = study.workspace("site-1") / "results" / clone.id
    wait_until(own.exists)
    assert load_file(own / "model.safetensors")["0.bias"].tolist() == clone.model()["0.bias"].tolist()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_number_that_marks_a_missing_cell_matches_by_value(bench, kind):
    rows = {**patients(40), "a": np.array([5.0] * 38 + [-999.0] * 2)}
    site = bench.site("site-1", {"na": ["-999"]}, train=rows)
    if kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.table({**rows, "a": rows["a"].astype(np.float32)}), site / "rows")
        (site / "site.yml").write_text("datasets: {d: {format: parquet, label: sick, na: [-999], train: rows}}")
    inference = json.loads((bench.simulate(classifier_job()).folder / "inference.json").read_text())
    assert inference["statistics"]["mean a"] == 5


def test_predict_reads_its_input_as_the_sites_dataset_is_read(study, bench, muster):
    ended = study.complete(classifier_job())
    own = study.workspace("site-1") / "results" / ended.id
    wait_until(own.exists)
    write_csv(study.folder / "new.csv", a=["-999", "-999.0", ""], b=[1, 1, 1])
    pyarrow.parquet.write_table(pyarrow.table({"a": [-999, -999, None], "b": [1, 1, 1]}), study.folder / "new.parquet")
    config = ["--config", study.folder / "kits/site-1/site.yml", "--dataset", "d"]
    plain = muster("predict", ended.folder, "--input", study.folder / "new.csv", "--out", own / "p.csv", check=False)
    assert plain.returncode == 2 and "stood for a missing cell" in plain.stderr
    for result, flags in [(own, []), (ended.folder, config), (ended.folder, ["--set", "na=[-999]"])]:
        for file in ["new.csv", "new.parquet"]:
            assert len({row["p_yes"] for row in bench.predict(result, study.folder / file, *flags)}) == 1


@pytest.mark.parametrize("controller", [{}, {"type": "cyclic"}, {"aggregator": {"type": "alpha_fed"}}])
def test_noise_leaves_no_variance_negative(simulate, arrays, controller):
    draw = np.random.default_rng(0)
    data = arrays(draw.random((6, 1, 8, 8), np.float32), draw.integers(2, size=(6, 8, 8)))
    noise = {"type": "gaussian_dp", "clip": 1, "noise_multiplier": 2}
    out = simulate(
        [data, data],
        {"type": "torch.unet", "channels": [8], "classes": 2},
        controller=controller,
        filters=[noise],
        data={"channels": 1},
    )
    for file in out.rglob("*.safetensors"):
        variances = np.concatenate([values for name, values in load_file(file).items() if name.endswith("running_var")])
        assert len(variances) >= 16 and variances.min() >= 0


def test_a_prediction_that_is_not_finite_is_an_error(bench, muster, tmp_path):
    site = bench.site("site-1", train=patients(20))
    ended = bench.simulate(classifier_job())
    save_file({**ended.model(), "0.bias": np.full(2, np.nan, np.float32)}, ended.folder / "model.safetensors")
    ran = muster("predict", ended.folder, "--input", site / "train.csv", "--out", tmp_path / "out.csv", check=False)
    assert ran.returncode == 1 and "sample 1 is not finite" in ran.stderr and not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("how", ["local layers", "local layers by policy", "personal models"])
def test_where_each_site_scored_a_model_of_its_own_predict_names_those(bench, muster, tmp_path, how):
    for seed, name in enumerate(["site-1", "site-2"]):
        rows = patients(60, seed)
        rows["sick"][: 40 * seed] = "yes"
        bench.site(name, policy={"task_result_filters": [LOCAL]} if "policy" in how else {}, train=rows, val=rows)
    controller = {
        "evaluate": {"val": {}},
        **({"aggregator": {"type": "alpha_fed"}} if how == "personal models" else {}),
    }
    ended = bench.simulate(classifier_job(controller, filters=[LOCAL] if how == "local layers" else []))
    file = bench.sites / "site-2/val.csv"
    refused = muster("predict", ended.folder, "--input", file, "--out", tmp_path / "out.csv", check=False)
    assert refused.returncode == 2
    (named,) = re.findall(r"/\S+/site-2\S*", refused.stderr)
    predictions = (
        bench.predict(ended.folder, file, "--model", named) if how == "personal models" else bench.predict(named, file)
    )
    scored = read_csv(ended.folder / "history/val.csv")[-1]
    assert scored["site"] == "site-2" and log_loss(predictions, rows["sick"]) == pytest.approx(
        float(scored["loss"]), rel=1e-4
    )


@pytest.mark.parametrize("kind", ["network", "trees"])
def test_after_early_stopping_predict_uses_the_best_model_and_the_summary_has_its_scores(bench, kind):
    splits = {"train": patients(30, 1, noise=3), "val": patients(50, 2, noise=3), "test": patients(50, 3, noise=3)}
    site = bench.site("site-1", **splits)
    controller = {"rounds": 200, "evaluate": {"val": {}, "test": {"every": 200}}, "early_stopping": {"patience": 5}}
    job, metric = classifier_job(controller, model={"type": "torch.mlp", "layers": [2, 32, 2]}), "loss"
    if kind == "trees":
        job, metric = {**boosting_job(objective="binary:logistic"), "data": job["data"]}, "logloss"
        job["server"]["controllers"][0].update(rounds=200, early_stopping_rounds=5)
    ended = bench.simulate(job)
    best, last = ended.summary["best"]["val"], ended.summary["metrics"]
    assert best["round"] == ended.summary["rounds"] - 5
    for split, flags, scores in [
        ("val", [], best["metrics"]),
        ("test", [], best["other_splits"]["test"]),
        ("test", ["--last"], last["test"]),
    ]:
        predictions = bench.predict(ended.folder, site / f"{split}.csv", *flags)
        assert log_loss(predictions, splits[split]["sick"]) == pytest.approx(scores[metric], rel=1e-4)


def test_the_metric_that_stops_a_job_also_chooses_its_model_and_is_what_a_sweep_reports(bench, muster, tmp_path):
    bench.site("site-1", train=patients(30, 1, noise=3), val=patients(50, 2, noise=3), test=patients(50, 3, noise=3))
    stopping = {"metric": "accuracy", "patience": 3}
    controller = {"rounds": 50, "evaluate": {"val": {}, "test": {}}, "early_stopping": stopping}
    job = classifier_job(controller, model={"type": "torch.mlp", "layers": [2, 32, 2]})
    ended = bench.simulate(job)
    best, rounds = ended.summary["best"]["val"], ended.summary["rounds"]
    scores = [float(row["accuracy"]) for row in read_csv(ended.folder / "history/val.csv") if row["site"] == "site-1"]
    assert best["round"] == np.argmax(scores) + 1 == rounds - 3
    # Patience that ends in the last round has the same effect.
    assert bench.simulate(job, "--set", f"{ROUNDS}={rounds}").summary["best"] == ended.summary["best"]
    plan = {"job": str(bench.job_folder(job)), "sites": "sites", "metric": "test.loss"}
    (tmp_path / "sweep.yml").write_text(json.dumps(plan))
    muster("sweep", tmp_path / "sweep.yml", "--out", tmp_path / "out")
    (run,) = read_csv(tmp_path / "out/runs.csv")
    summary = json.loads((tmp_path / "out" / run["folder"] / "summary.json").read_text())
    assert float(run["loss"]) == pytest.approx(summary["best"]["val"]["other_splits"]["test"]["loss"])
    assert float(run["loss"]) != pytest.approx(summary["metrics"]["test"]["loss"])


def test_predict_uses_a_compressed_model_as_the_sites_decoded_it(bench):
    rows = patients(50)
    site = bench.site("site-1", train=rows, test=rows)
    coarse = {"task_data": {"type": "quantize", "bits": 4}}
    model = {"type": "torch.mlp", "layers": [2, 16, 2]}
    ended = bench.simulate(classifier_job({"evaluate": {"test": {}}}, compression=coarse, model=model))
    predictions = bench.predict(ended.folder, site / "test.csv")
    assert log_loss(predictions, rows["sick"]) == pytest.approx(ended.summary["metrics"]["test"]["loss"], rel=1e-5)


def test_a_job_that_never_trained_does_not_predict(bench, muster, tmp_path):
    site = bench.site("site-1", train=patients(20))
    job = classifier_job(trainer={"freeze": "absent"})
    job["data"]["statistics"] = {"a": [0, 1], "b": [0, 1]}
    ran = muster(
        "predict", bench.simulate(job).folder, "--input", site / "train.csv", "--out", tmp_path / "out.csv", check=False
    )
    assert ran.returncode == 2 and "untrained" in ran.stderr


def test_an_image_is_read_as_a_viewer_shows_it(simulate, arrays, bench, tmp_path):
    draw = np.random.default_rng(0)
    data = arrays(draw.random((8, 3, 16, 24), np.float32), draw.integers(2, size=8))
    result = simulate([data], {"type": "torch.mlp", "layers": [3 * 16 * 24, 2]})
    for folder in ["saved", "shown"]:
        (tmp_path / folder).mkdir()

    def save(name, image, **options):
        image.save(tmp_path / "saved" / name, **options)
        with Image.open(tmp_path / "saved" / name) as saved:
            upright = ImageOps.exif_transpose(saved).convert("RGBA")
        Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB").save(
            tmp_path / f"shown/{name}.png"
        )

    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112], exif.endian = orientation, "<>"[orientation % 2]
        stored = Image.fromarray(
            draw.integers(256, size=(24, 16, 3) if orientation > 4 else (16, 24, 3), dtype=np.uint8)
        )
        for ending in ["jpg", "png"]:
            save(f"{orientation}.{ending}", stored, exif=exif, subsampling=0)
    strokes = Image.fromarray(
        np.dstack([np.zeros((16, 24, 3), np.uint8), draw.integers(256, size=(16, 24), dtype=np.uint8)])
    )
    save("strokes.png", strokes)
    save("palette.png", stored.transpose(Image.Transpose.TRANSPOSE).quantize(4), transparency=0)
    saved, shown = (
        [float(row["p_0"]) for row in bench.predict(result, tmp_path / folder)] for folder in ["saved", "shown"]
    )
    assert np.ptp(shown) > 0.05 and saved == pytest.approx(shown, abs=1e-3)


def predicted_and_true(muster, example, result, site, out, *flags):
    """For the site's test rows or pixels: the predicted classes, the true ones, and for a table the chances."""
    given = {"fashion": "test-images.gz", "biopsies": "test.csv", "scenes": "test-images"}[example.dataset]
    muster("predict", result, "--input", site / given, "--out", out, *flags)
    if example.dataset == "scenes":
        masks = sorted((site / "test-masks").iterdir())
        return (
            np.ravel([Image.open(out / mask.name) for mask in masks]),
            np.ravel([Image.open(mask) for mask in masks]) // 255,
            [],
        )
    rows = read_csv(out)
    chances = np.array([[float(value) for key, value in row.items() if key.startswith("p_")] for row in rows])
    if example.dataset == "fashion":
        return chances.argmax(1), read_idx(site / "test-labels.gz"), []
    return chances.argmax(1), [row["diagnosis"] == "malignant" for row in read_csv(site / given)], chances[:, 1]


@pytest.mark.parametrize(
    "name", [name for name in EXAMPLES if re.search("evaluate|boosting", (JOBS / name / "job.yml").read_text())]
)
def test_plain_predict_gives_each_examples_reported_metric_or_names_the_right_file(
    muster, example_sources, tmp_path, name
):
    # The tables' examples run in full, so that they stop early.
    example = Example(muster, name, example_sources, tmp_path, rounds=None if name in ("table", "boosted-trees") else 2)
    result = tmp_path / "result"
    ran, summary = example.simulate(result)
    assert ran.returncode == 0, ran.stderr
    if name in ("fraud", "python-strategy"):
        # Only the job's own code knows what its tensors mean.
        flags = ["--input", example_sources / "payments/payments.csv", "--out", tmp_path / "no.csv"]
        refused = muster("predict", result, *flags, check=False)
        assert refused.returncode == 2 and str(result / "model.safetensors") in refused.stderr
        return
    sites, flags = sorted(example.sites.iterdir()), []
    reported = (
        summary["best"][summary["use_best"]]["other_splits"]["test"]
        if "use_best" in summary
        else summary["metrics"]["test"]
    )
    if name in ("python-pytorch", "hierarchical"):
        refused = muster(
            "predict", result, "--input", sites[0] / "test-images.gz", "--out", tmp_path / "no.csv", check=False
        )
        right = result / ("model.safetensors" if name == "python-pytorch" else "personal/edge-1.safetensors")
        assert refused.returncode == 2 and str(right) in refused.stderr
        if name == "python-pytorch":
            return
        sites, flags, reported = sites[:1], ["--model", right], summary["metrics"]["test@edge-1"]
    parts = [predicted_and_true(muster, example, result, site, tmp_path / site.name, *flags) for site in sites]
    predicted, true, chances = (np.concatenate(column) for column in zip(*parts, strict=True))
    accuracy = reported["accuracy"] if "accuracy" in reported else 1 - reported["error"]
    assert np.mean(predicted == true) == pytest.approx(accuracy, abs=1e-4 if example.dataset == "scenes" else 1e-9)
    if len(chances):
        assert abs(roc_auc_score(true, chances) - reported["auc"]) <= reported["auc_bound"] + 1e-3
