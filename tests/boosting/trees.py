"""Made-up tables, and boosting jobs on them."""

import csv
import itertools
import json

import numpy as np
import xgboost


def write_csv(file, columns):
    with open(file, "w", newline="") as text:
        csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return file


def names_of(x):
    return [f"x{column}" for column in range(x.shape[1])]


def matrix(x, y, **more):
    return xgboost.DMatrix(x, y, feature_names=names_of(x), nthread=1, **more)


def history(out, split, metric):
    with open(out / f"history/{split}.csv", newline="") as text:
        return [float(row[metric]) for row in csv.DictReader(text) if row["site"] == "(pooled)"]


def summary(out):
    return json.loads((out / "summary.json").read_text())


def job_runner(muster, tmp_path):
    """Gives a function that runs a job over a folder of sites, or over sites that are each {split: columns}."""
    runs = itertools.count()

    def run(sites, params, rounds=10, data=None, check=True, options=None, site_yml=None, top=None, **controller):
        folder = tmp_path / f"run-{next(runs)}"
        (folder / "job").mkdir(parents=True)
        for number, splits in enumerate(sites if isinstance(sites, list) else [], 1):
            (site := folder / f"sites/site-{number}").mkdir(parents=True)
            files = {split: str(write_csv(site / f"{split}.csv", columns)) for split, columns in splits.items()}
            (site / "site.yml").write_text(
                json.dumps({"datasets": {"d": {"format": "csv", **files, **(options or {})}}, **(site_yml or {})})
            )
        job = {
            "name": "trees",
            **(top or {}),
            "data": data or {},
            "server": {"controllers": [{"type": "boosting", "rounds": rounds, "params": params, **controller}]},
            "site": {"executors": [{"tasks": "boost.*", "type": "boosting", "dataset": "d"}]},
        }
        (folder / "job/job.yml").write_text(json.dumps(job))
        sites = folder / "sites" if isinstance(sites, list) else sites
        ran = muster("simulate", folder / "job", "--sites", sites, "--out", folder / "out", check=check)
        return folder / "out" if check else ran

    return run


def columns_of(x, y, rows, **more):
    return {**dict(zip(names_of(x), x[rows].T, strict=True)), "label": y[rows]} | {k: v[rows] for k, v in more.items()}


def skewed(x, y, train, val, **more):
    """Three sites, by the order of the labels. The second has its columns the other way round."""
    train, val = (np.array_split(rows[np.argsort(y[rows], kind="stable")], 3) for rows in (train, val))
    sites = [
        {"train": columns_of(x, y, a, **more), "val": columns_of(x, y, b, **more)}
        for a, b in zip(train, val, strict=True)
    ]
    sites[1] = {split: dict(reversed(columns.items())) for split, columns in sites[1].items()}
    return sites


def made_up(objective, levels=None):
    random = np.random.default_rng(0)
    x = random.normal(size=(900, 5)) if levels is None else random.integers(levels, size=(900, 5)) / levels * 4 - 2
    signal = x[:, 0] * x[:, 1] + x[:, 2] + random.normal(0, 0.5, 900)
    x[random.random(x.shape) < 0.15] = np.nan
    labels = {
        "binary:logistic": (signal > 0.5) * 1,
        "multi:softprob": np.digitize(signal, [-1, 0.5]),
        "count:poisson": random.poisson(np.exp(signal / 3)),
        "reg:squarederror": signal * 1000,
    }
    return x.astype(np.float32), labels[objective], random.integers(1, 4, 900)


OBJECTIVES = {
    "binary:logistic": {"eval_metric": ["error", "auc", "rmse", "logloss"]},
    "multi:softprob": {"num_class": 3, "eval_metric": ["merror", "auc", "mlogloss"]},
    "count:poisson": {"eval_metric": ["mae", "poisson-nloglik"]},
    "reg:squarederror": {"eval_metric": ["mae", "rmse"]},
}
TRAIN, VAL = np.arange(700), np.arange(700, 900)
