"""The sites' tables, which differ in size and in direction, so that each way of aggregating gives another model."""

import numpy as np

SITES = ["site-1", "site-2", "site-3", "site-4"]
BEHIND_THE_EDGE = SITES[:2]
# With fewer columns, a model would be too small for compression to save any bytes.
COLUMNS = [f"x{number}" for number in range(128)]


def draw_rows(number):
    """Returns the inputs and the labels. The labels lie so far off that DP-SGD clips every gradient in every round."""
    random = np.random.default_rng(number)
    centre = random.normal(size=len(COLUMNS)) * 0.25 * number
    inputs = (centre + random.normal(size=(10 + 10 * number, len(COLUMNS)))).round(2)
    return inputs, (5e6 + 1000 * (3 * inputs[:, 0] - inputs[:, 1] + random.normal(size=len(inputs)))).round()


ROWS = {site: draw_rows(number) for number, site in enumerate(SITES, 1)}


def write_dataset(site, folder):
    """Returns the `datasets` of that site's site.yml."""
    folder.mkdir(parents=True)
    header = ",".join([*COLUMNS, "y"])
    np.savetxt(folder / "rows.csv", np.column_stack(ROWS[site]), "%.2f", ",", header=header, comments="")
    return {"rows": {"format": "csv", "label": "y", "train": str(folder / "rows.csv")}}
