"""The example jobs, cut down to two rounds on a few rows."""

import gzip
import json
import pathlib
import re
import shutil
import struct
import subprocess
import sys

import numpy as np

JOBS = pathlib.Path(__file__).parents[2] / "jobs"
# Those that require a framework are run in tests/scripts, and the study in tests/study.
EXAMPLES = sorted(
    file.parent.name for file in JOBS.glob("*/job.yml") if not re.search("requires:|type: analysis", file.read_text())
)
FASHION = """datasets:
  fashion:
    format: idx
    train: {images: train-images.gz, labels: train-labels.gz}
    test: {images: test-images.gz, labels: test-labels.gz}
"""


def read_idx(file):
    contents = gzip.decompress(file.read_bytes())
    shape = struct.unpack_from(f">{contents[3]}I", contents, 4)
    return np.frombuffer(contents, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)


def write_sources(fashion, folder):
    """A folder with a site.yml for each of the examples' datasets, by its name."""
    (folder / "fashion").mkdir()
    (folder / "fashion/site.yml").write_text(FASHION)
    for split, stem, count in [("train", "train", 700), ("test", "t10k", 280)]:
        for kind, name in [("images", "images-idx3"), ("labels", "labels-idx1")]:
            values = read_idx(fashion / f"{stem}-{name}-ubyte.gz")[:count]
            header = struct.pack(f">4B{values.ndim}I", 0, 0, 8, values.ndim, *values.shape)
            (folder / f"fashion/{split}-{kind}.gz").write_bytes(gzip.compress(header + values.tobytes()))
    subprocess.run([sys.executable, JOBS / "data/make_biopsies.py", folder / "biopsies"], check=True)
    subprocess.run([sys.executable, JOBS / "data/make_payments.py", folder / "banks"], check=True)
    (folder / "banks/site-1").rename(folder / "payments")
    subprocess.run(
        [sys.executable, JOBS / "data/make_scenes.py", fashion, folder / "scenes", "--scenes", "48"], check=True
    )


class Example:
    """A copy of an example in `folder`/job, with its sites in `folder`/sites."""

    def __init__(self, muster, name, sources, folder, rounds=2):
        self.muster, self.job, self.sites = muster, folder / "job", folder / "sites"
        muster("job", "new", self.job, "--from", name)
        count = 7 if name == "byzantine" else 2
        text = re.sub(r"#.*", "", (self.job / "job.yml").read_text())
        if rounds:
            text = re.sub(r"\b(rounds|every): \d+", rf"\1: {rounds}", text)
        text = re.sub(r"buffer: \d+", f"buffer: {count}", text)
        (self.job / "job.yml").write_text(re.sub(r"min: \d+", f"min: {count}", text))
        self.text = text
        self.dataset = (re.findall(r"dataset: (\w+)", text) or [None])[0]
        self.flags = ["--edges", 2] if "edge_rounds" in text else []
        if self.dataset is None:
            self.flags += ["--python", sys.executable]
            self.sites = count
            return
        muster(
            "data",
            "split",
            sources / self.dataset / "site.yml",
            "--dataset",
            self.dataset,
            "--sites",
            count,
            "--out",
            self.sites,
        )
        for config in self.sites.glob("*/site.yml") if "type: python" in text else []:
            config.write_text(f"{config.read_text()}\npython: {json.dumps(sys.executable)}\n")

    def simulate(self, out, *flags):
        shutil.rmtree(out, ignore_errors=True)
        ran = self.muster(
            "simulate", self.job, "--sites", self.sites, "--workers", 1, "--out", out, *self.flags, *flags, check=False
        )
        summary = json.loads((out / "summary.json").read_text()) if (out / "summary.json").exists() else {}
        return ran, summary
