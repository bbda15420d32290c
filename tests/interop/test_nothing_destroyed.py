"""No command destroys what it did not make, and none mistakes old results for new ones."""

import json
import shutil

import numpy as np
import pytest
from federation import wait_until
from safetensors.numpy import load_file, save_file
from study import Study, script_job, shift_job
from tables import classifier_job, patients, write_csv

SAVER = """
import pathlib, time
import muster.client as flare
flare.init()
while task := flare.receive():
    pathlib.Path(f"checkpoint-{task.current_round}").touch()
    time.sleep(0.05)
    flare.send(task)
"""


def test_predict_replaces_only_its_own_unchanged_output(bench, muster, tmp_path):
    site = bench.site("site-1", train=patients(20), test=patients(10))
    result = bench.simulate(classifier_job()).folder

    def predict(out, *flags):
        before = out.read_bytes() if out.exists() else None
        code = muster("predict", result, "--input", site / "test.csv", "--out", out, *flags, check=False).returncode
        assert code == 0 or out.read_bytes() == before
        return code

    (tmp_path / "link.csv").symlink_to(site / "test.csv")
    for kept in [site / "test.csv", tmp_path / "link.csv", result / "model.safetensors"]:
        assert predict(kept) == predict(kept, "--overwrite") == 2
    out = tmp_path / "out.csv"
    assert [predict(site / "train.csv"), predict(out), predict(out)] == [2, 0, 0]
    with open(out, "a") as file:
        file.write("checked by hand\n")
    assert [predict(out), predict(out, "--overwrite")] == [2, 0]


def test_aggregate_never_overwrites_an_input(muster, tmp_path):
    files = [tmp_path / f"{value}.safetensors" for value in range(3)]
    for value, file in enumerate(files):
        save_file({"w": np.full(2, value, np.float32)}, file)

    def aggregate(out, *flags):
        return muster("aggregate", "--rule", "average", "--out", out, *files[:2], *flags, check=False).returncode

    assert [aggregate(files[0]), aggregate(files[0], "--overwrite"), aggregate(files[2])] == [2, 2, 2]
    assert [load_file(file)["w"][0] for file in files] == [0, 1, 2]
    assert [aggregate(tmp_path / "mean"), aggregate(tmp_path / "mean"), aggregate(files[2], "--overwrite")] == [0, 0, 0]


@pytest.fixture
def sweep(bench, muster, tmp_path):
    write_csv(tmp_path / "elsewhere.csv", **patients(10))
    bench.site("site-1", {"test": "../../elsewhere.csv"}, train=patients(20))
    job = bench.job_folder(classifier_job({"rounds": 1, "evaluate": {"test": {}}}))
    (tmp_path / "sweep.yml").write_text(json.dumps({"job": str(job), "sites": "sites"}))
    return lambda *flags: muster("sweep", tmp_path / "sweep.yml", "--out", tmp_path / "out", *flags, check=False)


def test_a_sweeps_archive_replaces_only_an_earlier_one(sweep, tmp_path):
    (tmp_path / "out.zip").write_text("holiday pictures")
    assert sweep("--archive").returncode == 2 and (tmp_path / "out.zip").read_text() == "holiday pictures"
    assert [sweep("--archive", "--overwrite").returncode, sweep("--archive").returncode] == [0, 0]


@pytest.mark.parametrize("file", ["sites/site-1/train.csv", "elsewhere.csv", "sites/site-1/site.yml"])
def test_a_sweep_does_not_go_on_after_a_sites_data_have_changed(sweep, tmp_path, file):
    assert sweep().returncode == 0
    text = (tmp_path / file).read_text()
    (tmp_path / file).write_text(text.replace("yes", "no").replace('"policy": {}', '"policy": {"min_count": 2}'))
    assert "data that have changed" in sweep().stderr
    (tmp_path / file).write_bytes(text.replace("\n", "\r\n").encode())
    assert sweep().returncode == 0


def test_a_rows_id_is_its_place_in_the_file(bench, tmp_path):
    bench.site("site-1", train=patients(20))
    result = bench.simulate(classifier_job()).folder
    for empty in [",", "", " , "]:
        (tmp_path / "new.csv").write_text(f"a,b\n1,2\n{empty}\n3,4\n")
        assert [row["id"] for row in bench.predict(result, tmp_path / "new.csv")] == ["1", "3"]


def test_a_download_of_one_round_never_takes_the_place_of_another(program, tmp_path):
    with Study(program, tmp_path) as study:
        ended = study.complete(shift_job({"rounds": 3}))

        def download(folder, *flags):
            code = study.run("lead", "job", "download", ended.id, "--out", folder, *flags).returncode
            return code, load_file(folder / "model.safetensors")["t0"][0]

        assert [download(ended.folder, "--round", 2), download(ended.folder)] == [(2, 3), (0, 3)]
        assert [download(tmp_path / "second", "--round", 2), download(tmp_path / "second")] == [(0, 2), (2, 2)]
        assert download(ended.folder, "--round", 2, "--overwrite") == (0, 2)


def test_a_scripts_folder_lasts_as_long_as_its_job(program, tmp_path):
    with Study(program, tmp_path) as study:
        study.set_policy({"job_code": "allow"})
        job = study.submit(script_job(controller={"rounds": 100_000}), {"scripts/train.py": SAVER})
        wait_until(lambda: study.status(job)["round"] > 1)
        study.admin("job", "pause", job)
        folder, paused_at = study.workspace("site-1") / "jobs" / job / "job", study.status(job)["round"]
        (folder / "plugins").mkdir()
        shutil.copy(folder / "job.yml", folder / "plugins/unsigned.so")
        study.admin("job", "resume", job)
        wait_until(lambda: study.status(job)["round"] > paused_at)
        assert (folder / "checkpoint-0").exists() and not (folder / "plugins").exists()
