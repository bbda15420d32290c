"""What a data steward and a script see of one dataset."""

import itertools
import json
import shutil
import sys

import pandas as pd

COPY = """
import json, shutil, sys
import muster.client as flare
flare.init()
while model := flare.receive():
    entry = flare.dataset()
    shutil.copy(entry["train"], f"{sys.argv[1]}/{flare.get_site_name()}.csv")
    json.dump(entry, open(f"{sys.argv[1]}/{flare.get_site_name()}.json", "w"))
    flare.send(model)
"""


class Steward:
    def __init__(self, muster, kit, bench):
        self.muster, self.kit, self.bench, self.folder, self.runs = muster, kit, bench, bench.folder, itertools.count()

    def config(self, entry):
        file = self.folder / f"site-{next(self.runs)}.yml"
        file.write_text(json.dumps({"datasets": {"d": entry}}, default=str))
        return file

    def check(self, entry, job=None, **options):
        """The dataset's part of `site check --json`."""
        flags = ["--job", self.bench.job_folder(job)] if job else []
        ran = self.muster(
            "site", "check", "--kit", self.kit, "--config", self.config(entry), "--json", *flags, check=False, **options
        )
        assert ran.stdout, ran.stderr
        return next(check for check in json.loads(ran.stdout)["checks"] if check["check"] == "dataset d")

    def fault(self, entry, job=None, **options):
        found = self.check(entry, job, **options)
        assert not found["ok"], found
        return found["message"]

    def sites(self, entries):
        """Replaces the bench's sites. An entry is a dataset, or the text of a site.yml."""
        shutil.rmtree(self.bench.sites, ignore_errors=True)
        for name, entry in entries.items():
            (self.bench.sites / name).mkdir(parents=True)
            text = entry if isinstance(entry, str) else "datasets: " + json.dumps({"d": entry}, default=str) + "\n"
            (self.bench.sites / name / "site.yml").write_text(text)

    def given_to_script(self, entries):
        """By site: the entry that `flare.dataset()` gives, and its `train` file."""
        self.sites(entries)
        out = self.folder / f"copies-{next(self.runs)}"
        out.mkdir()
        executor = {
            "tasks": "train",
            "type": "python",
            "script": "scripts/copy_table.py",
            "args": [str(out)],
            "dataset": "d",
        }
        job = self.bench.job_folder(
            {
                "name": "copy",
                "model": {"type": "zeros", "values": 1},
                "server": {"controllers": [{"type": "fedavg", "rounds": 1, "max_failed_rounds": 1}]},
                "site": {"executors": [executor]},
            }
        )
        (job / "scripts").mkdir()
        (job / "scripts/copy_table.py").write_text(COPY)
        self.muster("simulate", job, "--sites", self.bench.sites, "--python", sys.executable, "--out", out / "result")
        return {name: (json.loads((out / f"{name}.json").read_text()), out / f"{name}.csv") for name in entries}

    def table(self, entry):
        """What a script reads of the dataset, with a `where` that makes it get the table and not the file."""
        return pd.read_csv(self.given_to_script({"site": {"where": "1", **entry}})["site"][1])
