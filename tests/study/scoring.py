"""Jobs that score models, and the figures that their scores must give."""

import json
import sys

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata
from statsmodels.stats.proportion import proportion_confint
from study import Ended

DATA = {"classes": ["no", "yes"], "columns": ["a", "b"]}
# Each row's score is in the table.
SCRIPT = """
import pandas as pd, muster.client as flare
flare.init()
while task := flare.receive():
    rows = pd.read_csv(flare.dataset()[task.meta["split"]], float_precision="round_trip")
    flare.send(flare.FLModel(scores=rows.score, labels=rows.sick == "yes", subgroups={"sex": rows.sex}))
"""


def scored_rows(count, seed=0, shift=1.2, levels=("F", "M")):
    """The true AUC of `score` is that of two normal distributions `shift` apart."""
    draw = np.random.default_rng(seed)
    sick = draw.random(count) < 0.35
    a, b = draw.normal(shift * sick), draw.normal(0.5 * sick)
    return pd.DataFrame(
        {"a": a, "b": b, "sex": draw.choice(levels, count), "score": 1 / (1 + np.exp(1 - a))}
        | {"sick": np.where(sick, "yes", "no")}
    )


def boosting_job(**controller):
    params = {"objective": "binary:logistic", "max_depth": 3, "subsample": 0.8}
    return {
        "name": "trees",
        "data": DATA,
        "server": {"controllers": [{"type": "boosting", "rounds": 4, "params": params, **controller}]},
        "site": {"executors": [{"tasks": "boost.*", "type": "boosting", "dataset": "d"}]},
    }


def evaluation_job(model, executor, data=None, **controller):
    return {
        "name": "scores",
        "model": model,
        "data": data or {},
        "server": {"controllers": [{"type": "evaluate", "max_failed_rounds": 1, **controller}]},
        "site": {"executors": [{"tasks": "evaluate", "dataset": "d", **executor}]},
    }


def script_job(**controller):
    return evaluation_job({"type": "zeros", "values": 1}, {"type": "python", "script": "scripts/s.py"}, **controller)


def simulate(bench, job, *flags, files=None):
    """As Bench.simulate, with more files for the job."""
    folder, out = bench.job_folder(job), bench.folder / f"result-{next(bench.runs)}"
    for path, contents in {"scripts/s.py": SCRIPT.encode(), **(files or {})}.items():
        if path in json.dumps(job):
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(contents)
    ran = bench.muster(
        "simulate", folder, "--sites", bench.sites, "--python", sys.executable, "--out", out, *flags, check=False
    )
    assert (out / "summary.json").exists(), ran.stderr
    return Ended(None, out)


def table(ended, name="evaluate", file="metrics.csv"):
    assert ended.state == "completed", ended.reason
    return pd.read_csv(ended.folder / "scores" / name / file, float_precision="round_trip")


def figures(ended, name="evaluate", site="(pooled)", subgroup="(all)"):
    rows = table(ended, name)
    return rows[(rows.site == site) & (rows.subgroup == subgroup)].set_index("metric").iloc[:, 2:]


def about(ended, name="evaluate"):
    return json.loads((ended.folder / "scores" / name / "scores.json").read_text())


def delong(scores, sick):
    """The AUC and its 95% interval, from the rows' midranks."""
    ranks, scores = rankdata(scores), np.asarray(scores)
    of_sick = (ranks[sick] - rankdata(scores[sick])) / (~sick).sum()
    of_well = 1 - (ranks[~sick] - rankdata(scores[~sick])) / sick.sum()
    error = np.sqrt(of_sick.var(ddof=1) / len(of_sick) + of_well.var(ddof=1) / len(of_well))
    return np.clip(of_sick.mean() + norm.ppf(0.975) * error * np.array([0, -1, 1]), 0, 1)


def require_exact(found, scores, sick, threshold=0.5, within=1e-9):
    scores, sick = np.asarray(scores, float), np.asarray(sick == "yes")
    called = scores >= threshold
    np.testing.assert_allclose(found.loc["auc"], delong(scores, sick), rtol=0, atol=0.002)
    counts = {"rows": len(sick), "events": sick.sum(), "brier": np.mean((scores - sick) ** 2)}
    counts |= {"true_positives": (called & sick).sum(), "false_negatives": (~called & sick).sum()}
    counts |= {"true_negatives": (~called & ~sick).sum(), "false_positives": (called & ~sick).sum()}
    np.testing.assert_allclose(found.value[list(counts)], list(counts.values()), rtol=0, atol=within)
    among = {"accuracy": sick | True, "sensitivity": sick, "specificity": ~sick, "ppv": called, "npv": ~called}
    for name, rows in among.items():
        right = (called == sick)[rows]
        expected = [right.mean(), *proportion_confint(right.sum(), len(right), method="wilson")]
        np.testing.assert_allclose(found.loc[name], expected, rtol=0, atol=1e-9)
