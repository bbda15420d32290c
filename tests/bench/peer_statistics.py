"""statsmodels and lifelines, for the benchmark of analyses. Each command prints JSON."""

import json
import os
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import statsmodels.api as sm
from lifelines import CoxPHFitter
from pyarrow import csv

INPUTS = [f"x{column}" for column in range(20)]


def make_rows(folder):
    """Four sites' shares of a million rows, and of a tenth of them."""
    draw = np.random.default_rng(0)
    for site in range(1, 5):
        x = draw.normal(size=(250_000, 20)).round(4)
        risk = x @ np.linspace(-0.3, 0.3, 20)
        lived, followed = draw.exponential(900 / np.exp(risk)), draw.uniform(0, 1800, len(x))
        outcomes = {
            "sick": (draw.random(len(x)) < 1 / (1 + np.exp(-risk))) * 1,
            "days": np.ceil(np.minimum(lived, followed)),
            "died": (lived < followed) * 1,
        }
        table = pa.table({**dict(zip(INPUTS, x.T, strict=True)), **outcomes})
        csv.write_csv(table, f"{folder}/large-{site}.csv")
        csv.write_csv(table.slice(0, 25_000), f"{folder}/small-{site}.csv")
    os.sync()


def timed(folder, outcomes, fit):
    began = time.monotonic()
    parts = [
        pd.read_csv(f"{folder}/large-{site}.csv", usecols=INPUTS + outcomes, engine="pyarrow").assign(site=site)
        for site in range(1, 5)
    ]
    last = fit(pd.concat(parts, ignore_index=True))
    return {"seconds": time.monotonic() - began, "last": last}


def logistic(folder):
    """GLM is statsmodels' counterpart of Muster's, and Logit its fastest way to the same estimates."""
    models = {
        "GLM": lambda y, x: sm.GLM(y, x, sm.families.Binomial()).fit(),
        "Logit": lambda y, x: sm.Logit(y, x).fit(disp=False),
    }
    return {
        name: timed(
            folder,
            ["sick"],
            lambda rows, fit=fit: fit(rows.sick, sm.add_constant(rows[INPUTS])).summary2().tables[1].iloc[-1, 0],
        )
        for name, fit in models.items()
    }


def cox(folder):
    return timed(
        folder, ["days", "died"], lambda rows: CoxPHFitter().fit(rows, "days", "died", strata="site").params_.iloc[-1]
    )


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
