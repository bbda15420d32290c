"""Writes a table for the example jobs table and boosted-trees. Needs scikit-learn, which carries the data.

It is Breast Cancer Wisconsin (Diagnostic), by Wolberg, Mangasarian, Street and Street, from the UCI Machine Learning
Repository, under CC BY 4.0. One cell in twenty is blanked, as in a real register.
"""

import argparse
import csv
import pathlib
import random

from sklearn.datasets import load_breast_cancer

SITE = """datasets:
  biopsies: {format: csv, label: diagnosis, id: case, train: biopsies.csv, holdout: {val: 0.15, test: 0.3}}
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=pathlib.Path, help="gets site.yml and biopsies.csv")
    out = parser.parse_args().out
    out.mkdir(parents=True)
    source, chance = load_breast_cancer(), random.Random(1)
    with open(out / "biopsies.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["case", *source.feature_names, "diagnosis"])
        for case, (row, label) in enumerate(zip(source.data, source.target, strict=True), 1):
            cells = ["" if chance.random() < 0.05 else value for value in row]
            writer.writerow([case, *cells, source.target_names[label]])
    (out / "site.yml").write_text(SITE)
