"""Runs analyses on rows that are dealt out to sites, and reads their files."""

import json
import shutil

import numpy as np
import pandas as pd

MASKS = {"secure_aggregation": {"threshold": 3}}
CATEGORIES = {"sex": ["F", "M"], "ward": ["a", "b", "c"]}


def study_job(controllers, categorical=CATEGORIES, masked=False):
    return {
        "name": "study",
        "sites": {"min": 3 if masked else 1},
        "data": {"categorical": categorical},
        "server": {
            "controllers": [{"max_failed_rounds": 1, **(MASKS if masked else {}), **one} for one in controllers]
        },
        "site": {"executors": [{"tasks": "analysis.*", "type": "analysis", "dataset": "d"}]},
    }


def cohort(seed, count=400, sites=4):
    """Patients with a column near 1e9, heavily tied times and missing values. The first site has only healthy ones."""
    draw = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": draw.normal(60, 12, count).round(),
            "big": 1e9 + draw.normal(0, 3, count).round(3),
            "dose": draw.lognormal(0, 1, count),
            "sex": draw.choice(CATEGORIES["sex"], count),
            "ward": draw.choice(CATEGORIES["ward"], count, p=[0.5, 0.3, 0.2]),
            "years": draw.uniform(0.5, 4, count),
        }
    )
    risk = 0.04 * (rows.age - 60) + 0.5 * (rows.sex == "M") - 0.4 * (rows.ward == "c") + 0.1 * (rows.big - 1e9)
    rows["level"] = 3 * risk + draw.normal(size=count) * (1 + rows.dose / 2)
    rows["sick"] = (draw.random(count) < 1 / (1 + np.exp(-risk))) * 1
    rows["visits"] = draw.poisson(rows.years * np.exp(risk / 2))
    lived, followed = np.ceil(draw.exponential(8 / np.exp(risk))), draw.integers(1, 15, count)
    rows["days"], rows["died"] = np.minimum(lived, followed), (lived <= followed) * 1
    rows["site"] = [f"site-{number}" for number in draw.choice(sites, count, p=draw.dirichlet([3] * sites))]
    rows.loc[(rows.site == "site-0") & (rows.sick == 1), "site"] = "site-1"
    for column in ["age", "ward"]:
        rows.loc[draw.random(count) < 0.04, column] = np.nan
    return rows


class Analysed:
    def __init__(self, ended):
        self.ended, self.folder = ended, ended.folder / "analyses"

    def table(self, name, file="coefficients.csv"):
        assert self.ended.state == "completed", self.ended.reason
        return pd.read_csv(self.folder / name / file, float_precision="round_trip", keep_default_na=False, na_values="")

    def fit(self, name):
        assert self.ended.state == "completed", self.ended.reason
        return json.loads((self.folder / name / "fit.json").read_text())

    def notes(self, name):
        return " ".join(self.fit(name)["notes"])

    def files(self):
        return {str(file.relative_to(self.folder)): file.read_bytes() for file in self.folder.rglob("*.*")}


def deal(bench, rows, policies=None):
    shutil.rmtree(bench.sites, ignore_errors=True)
    for site, own in rows.groupby("site"):
        (bench.sites / site).mkdir(parents=True)
        own.drop(columns="site").to_csv(bench.sites / site / "t.csv", index=False)
        config = {"datasets": {"d": {"format": "csv", "train": "t.csv"}}, "policy": (policies or {}).get(site, {})}
        (bench.sites / site / "site.yml").write_text(json.dumps(config))


def analyse(bench, rows, controllers, *flags, policies=None, **options):
    deal(bench, rows, policies)
    return Analysed(bench.simulate(study_job(controllers, **options), *flags))
