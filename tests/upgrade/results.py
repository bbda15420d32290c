"""Reads from a result folder what an upgrade must not change."""

import csv
import hashlib
import json
import tempfile

from deployment import read_lines, run


def model_digests(result):
    """The SHA-256 of the last, the best and the personal models, by path."""
    files = [*result.rglob("*.safetensors"), *result.glob("model.json")]
    return {str(file.relative_to(result)): hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(files)}


def history(result):
    """What each attempt at a round came to, and when."""
    keys = ["sequence", "attempt", "result", "ended_s", "metrics"]
    return [{key: attempt[key] for key in keys} for attempt in read_lines(result / "rounds.jsonl")]


def snapshot(result):
    summary = json.loads((result / "summary.json").read_text())
    privacy = result / "privacy.json"
    return {
        "summary": {key: summary[key] for key in ["id", "name", "rounds", "metrics", "best"]},
        "models": model_digests(result),
        "history": history(result),
        "privacy": json.loads(privacy.read_text())["sites"] if privacy.exists() else {},
    }


def predictions(program, result, table, *flags):
    """Each row's probability of the class "readmitted", by `muster predict`."""
    with tempfile.TemporaryDirectory() as folder:
        run(program, "predict", result, "--input", table, "--out", f"{folder}/predictions.csv", *flags)
        with open(f"{folder}/predictions.csv") as file:
            return [float(row["p_readmitted"]) for row in csv.DictReader(file)]


def differences(stored, now, path=""):
    """The paths at which `now` lacks or changes something of `stored`. A later version may add keys."""
    if isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        stored, now = dict(enumerate(stored)), dict(enumerate(now))
    if isinstance(stored, dict) and isinstance(now, dict):
        return [found for key in stored for found in differences(stored[key], now.get(key), f"{path}/{key}")]
    return [] if stored == now else [f"{path}: {stored!r} became {now!r}"]
