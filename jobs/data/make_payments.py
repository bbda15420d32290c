"""Writes one day's payments at three banks, for the example job fraud. They are made up.

Run it again with another --day to replace the rows. The banks' settings and keys stay.
"""

import argparse
import csv
import math
import pathlib
import random
import secrets

SITE = """datasets:
  payments: {format: csv, label: verdict, id: payment, train: payments.csv, holdout: {val: 0.2}}
components:
  fraud.round: {key: {file: rounding.key}}
"""


def write_day(folder: pathlib.Path, bank: int, day: int) -> None:
    world, chance = random.Random(0), random.Random(f"{bank} {day}")
    merchants = [(number, world.gauss(-2, 2)) for number in world.sample(range(100_000), 300)]
    with open(folder / "payments.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["payment", "merchant", "amount", "verdict"])
        for number, (merchant, risk) in enumerate(chance.choices(merchants, k=4000 + 100 * day)):
            size = chance.gauss(0, 0.5)
            fraud = chance.random() < 1 / (1 + math.exp(-risk - size))
            writer.writerow([f"{day}-{number}", merchant, f"{50 * 10**size:.2f}", "fraud" if fraud else "sound"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=pathlib.Path, help="gets site-1, site-2 and site-3")
    parser.add_argument("--day", type=int, default=1)
    arguments = parser.parse_args()
    for bank in (1, 2, 3):
        site = arguments.out / f"site-{bank}"
        site.mkdir(parents=True, exist_ok=True)
        write_day(site, bank, arguments.day)
        if not (site / "rounding.key").exists():
            (site / "rounding.key").touch(0o600)
            (site / "rounding.key").write_text(secrets.token_hex(16))
        if not (site / "site.yml").exists():
            (site / "site.yml").write_text(SITE)
