"""Runs the commands and the files of release 1's manual, which are kept in tests/released/1/manual."""

import csv
import gzip
import json
import math
import pathlib
import shutil
import struct
import subprocess

import numpy as np
import pytest
from deployment import PATIENCE, Deployment, environment, run
from installation import INPUTS, Installation
from safetensors.numpy import load_file

MANUAL = INPUTS.parent / "manual"


def write_data(folder):
    """Writes the files that the manual's site.yml names. In each, a simple rule gives the label."""
    draw = np.random.default_rng(1)
    for split, count in [("train", 1000), ("test", 200)]:
        labels = draw.integers(10, size=count).astype(np.uint8)
        images = np.zeros((count, 10, 78), np.uint8)
        images[np.arange(count), labels] = 255
        pixels = np.pad(images.reshape(count, -1), [(0, 0), (0, 4)]).tobytes()
        (folder / f"{split}-images.gz").write_bytes(gzip.compress(struct.pack(">4i", 0x803, count, 28, 28) + pixels))
        (folder / f"{split}-labels.gz").write_bytes(gzip.compress(struct.pack(">2i", 0x801, count) + labels.tobytes()))

    patients, biopsies = ["patient_id,age,sex,dose,outcome"], ["radius,texture,label"]
    for row, (age, dose) in enumerate(draw.integers(20, 90, size=(400, 2))):
        patients.append(f"p{row},{age},{'FM'[row % 2]},{dose},{'readmitted' if age > 55 else 'recovered'}")
        biopsies.append(f"{age // 10},{dose},{'malignant' if age >= 50 else 'benign'}")
    (folder / "ward-7.csv").write_text("\n".join(patients) + "\n")
    (folder / "biopsies.csv").write_text("\n".join(biopsies) + "\n")
    (folder / "new-patients.csv").write_text("patient_id,dose,sex,age\nyoung,50,F,20\nold,50,M,90\n")


def run_commands(program, folder, name):
    """Runs commands/NAME.sh in `folder`, with the program on the PATH."""
    variables = environment()
    variables["PATH"] = f"{pathlib.Path(program).resolve().parent}:{variables['PATH']}"
    command = ["bash", f"commands/{name}.sh"]
    ran = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def read_json(file):
    return json.loads(file.read_text())


def read_rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def values_of(file, tensor="t0"):
    return load_file(file)[tensor].ravel()


class ManualChecks:
    """A subclass is collected by pytest, and needs the fixture `program`."""

    @pytest.fixture
    def folder(self, tmp_path):
        write_data(shutil.copytree(MANUAL, tmp_path / "manual"))
        return tmp_path / "manual"

    def test_its_project_is_provisioned_and_a_site_makes_its_own_key(self, program, folder):
        run_commands(program, folder, "provision")
        for name in ["server", "server-2", "region-north", "ward-7", "south-clinic", "scanner", "ada", "di"]:
            assert (folder / "kits" / name / "kit.yml").exists()
            assert name in (folder / "certificates.txt").read_text()

    def test_its_jobs_are_checked_and_simulated(self, program, folder):
        run_commands(program, folder, "simulate")
        assert "torch.trainer" in (folder / "components.txt").read_text()
        assert "quorum" in (folder / "fedavg.txt").read_text()
        assert set(values_of(folder / "my-result/model.safetensors")) == {3}
        assert set(values_of(folder / "longer/model.safetensors")) == {20}
        assert set(values_of(folder / "mean.safetensors")) == {(100 * 3 + 300 * 20) / 400}
        assert set(values_of(folder / "rounds/model.safetensors")) == {130}
        assert set(values_of(folder / "rounds/model.safetensors", "t1")) == {0}
        assert values_of(folder / "line-result/model.safetensors") == pytest.approx([3, 2], abs=0.2)
        assert read_json(folder / "private/privacy.json")["sites"]["site-1"]["releases"] == 10

    def test_its_jobs_learn_from_images_and_tables_and_predict(self, program, folder):
        # CHANGELOG.md has this step for a site whose filter is for updates, and that wants to take part in boosting.
        site = (folder / "site.yml").read_text()
        (folder / "site.yml").write_text(site.replace("{type: clip, norm: 5}", "{type: clip, norm: 5, tasks: [train]}"))
        run_commands(program, folder, "train")
        summary = read_json(folder / "fashion/summary.json")
        assert {"format", "id", "name", "reason", "warnings", "averaged", "best"} <= summary.keys()
        assert (summary["state"], summary["rounds"]) == ("completed", 10)
        assert summary["metrics"]["test"]["accuracy"] > 0.9
        assert load_file(folder / "fashion/model.safetensors").keys() == {"0.weight", "0.bias", "2.weight", "2.bias"}
        for file in ["best/test.safetensors", "best/test.csv", "history/test.csv", "job.yml", "logs/server.log"]:
            assert (folder / "fashion" / file).exists()
        assert (folder / "patients/cross_site.csv").exists()

        rows = read_rows(folder / "predictions.csv")
        assert [(row["id"], row["class"]) for row in rows] == [("young", "recovered"), ("old", "readmitted")]
        assert float(rows[0]["p_recovered"]) + float(rows[0]["p_readmitted"]) == pytest.approx(1, abs=1e-5)
        diagnoses = [row["class"] for row in read_rows(folder / "diagnoses.csv")]
        assert diagnoses == [row["label"] for row in read_rows(folder / "biopsies.csv")]

    def test_its_python_script_trains(self, program, folder):
        run_commands(program, folder, "script")
        step = (1 * 0.25 + 2 * 0.5) / 3
        assert values_of(folder / "result/model.safetensors", "weight") == pytest.approx([3 * step] * 2)
        assert values_of(folder / "result/best/val.safetensors", "bias") == pytest.approx([1 + 2 * step])
        summary = read_json(folder / "result/summary.json")
        assert summary["metrics"]["train"]["loss"] == pytest.approx((1 * 1 + 2 * 4) / 3)
        assert "val" in summary["averaged"]
        points = b"".join(file.read_bytes() for file in (folder / "result/tensorboard/reported/site-2").iterdir())
        assert b"rate" in points and b"number" in points

    def test_its_sweep_goes_on_in_a_folder_that_release_1_began(self, program, folder):
        swept = shutil.copytree(INPUTS / "stored/swept", folder / "swept")
        (begun,) = swept.glob("runs/*/*/summary.json")
        stored = begun.read_bytes()
        run_commands(program, folder, "sweep")
        assert begun.read_bytes() == stored
        runs = read_rows(swept / "runs.csv")
        assert len(runs) == len(list(swept.glob("runs/*/*"))) == 2 * 2 * 3
        # Only the plain average fails when a site sends NaN.
        assert sorted(each["state"] for each in runs) == ["completed"] * 9 + ["failed"] * 3
        assert len(read_rows(swept / "results.csv")) == 2 * 2
        assert (folder / "swept.zip").exists()

    def test_its_settings_start_a_federation_that_takes_its_commands(self, program, folder):
        run(program, "provision", folder / "loopback.yml", "--out", folder / "kits")
        for name in ["server", "edge"]:
            shutil.copy(folder / f"{name}.yml", folder / "kits" / name)
        for site in ["north-clinic", "south-clinic"]:
            shutil.copy(folder / "site.yml", folder / "kits" / site)
            write_data(folder / "kits" / site)
        with Deployment(folder, Installation(program)) as deployment:
            deployment.start("server", "edge", "north-clinic", "south-clinic")
            run_commands(program, folder, "admin")

        status = read_json(folder / "status.json")
        assert (status["state"], status["round"], status["rounds"]) == ("completed", 3, 3)
        assert [job["id"] for job in read_json(folder / "jobs.json")] == [status["id"]]
        # The sites' policy clips each update of 10,000 ones to a norm of 5.
        step = 5 / math.sqrt(10_000)
        for result, rounds in [("result", 3), ("second-round", 2), ("longer", 20)]:
            assert values_of(folder / result / "model.safetensors") == pytest.approx(rounds * step, rel=1e-5)
        assert (folder / "to-read/job.yml").read_text() == (folder / "hello/job.yml").read_text()
        aborted = read_json(folder / "aborted.json")
        assert (aborted["state"], aborted["rounds"]) == ("aborted", 5)
        assert [(folder / f"{name}.status").read_text() for name in ["aborted", "bad-input"]] == ["1\n", "2\n"]
