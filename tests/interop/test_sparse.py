"""An update that names its rows gives the model of its dense form, and sends less."""

import itertools
import json

import numpy as np
import pytest
from safetensors.numpy import load_file

CLIP = {"type": "clip", "norm": 0.5}


@pytest.fixture
def run(muster, tmp_path):
    numbers = itertools.count()

    def simulate(send, flags=(), site=(), server=(), controller=None, **more):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        executors = [
            {
                "tasks": "train",
                "type": "shift",
                "sites": f"site-{n}",
                "add": n / 7,
                "samples": n,
                "share": 0.02,
                "send": send,
            }
            for n in range(1, 5)
        ]
        spec = {
            "name": "table",
            "sites": {"min": 4},
            "model": {"type": "zeros", "tensors": 2, "values": 64_000, "width": 16},
            "server": {
                "controllers": [{"type": "fedavg", "rounds": 3, **(controller or {})}],
                "task_result_filters": server,
            },
            "site": {"executors": executors, "task_result_filters": site},
            **more,
        }
        (folder / "job.yml").write_text(json.dumps(spec))
        muster("simulate", folder, "--sites", 4, "--out", folder / "out", *flags)
        last = json.loads((folder / "out/rounds.jsonl").read_text().splitlines()[-1])
        return folder / "out/model.safetensors", last["bytes"]["up"]

    return simulate


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"site": [CLIP]},
        {"server": [CLIP]},
        {"flags": ["--edges", 2]},
        {"flags": ["--edges", 2], "site": [CLIP]},
        {"flags": ["--edges", 2], "controller": {"aggregator": {"type": "trimmed_mean", "f": 0}}},
        {"site": [{"type": "exclude", "tensors": "t1"}, {"type": "percentile", "gamma": 0.2}]},
        {"controller": {"type": "cyclic"}},
        {"compression": {"results": {"type": "cast"}}},
    ],
    ids=json.dumps,
)
def test_it_gives_the_bytes_of_its_dense_form_for_a_fraction_of_the_traffic(run, how):
    (dense, dense_bytes), (sparse, sparse_bytes) = run("diff", **how), run("rows", **how)
    assert sparse.read_bytes() == dense.read_bytes()
    assert 0 < np.count_nonzero(load_file(sparse)["t0"]) < 0.3 * 64_000
    assert sparse_bytes < 0.07 * dense_bytes


def test_an_edge_that_runs_rounds_sends_only_the_rows_that_have_changed(run):
    how = {"flags": ["--edges", 2], "controller": {"edge_rounds": 2}}
    (dense, _), (sparse, sent) = run("diff", **how), run("rows", **how)
    assert sparse.read_bytes() == dense.read_bytes()
    assert sent < 0.15 * 2 * len(sparse.read_bytes())


@pytest.mark.parametrize(
    "results",
    [{"type": "quantize"}, {"type": "sparsify", "keep": 0.3}, {"type": "sparsify", "keep": 0.3, "select": "random"}],
)
def test_compression_works_on_the_rows_that_have_changed(run, results):
    (plain, plain_bytes), (packed, packed_bytes) = run("rows"), run("rows", compression={"results": results})
    exact, near = load_file(plain)["t0"], load_file(packed)["t0"]
    assert not near[exact == 0].any()
    # Sparsifying still owes the rest, and each round sends 30% of all that is owed.
    assert 0.4 < near.sum() / exact.sum() < 1.001
    assert packed_bytes < (0.5 if results["type"] == "quantize" else 1.7) * plain_bytes


def test_masks_and_noise_get_the_dense_form(run):
    masks = {"controller": {"secure_aggregation": {"threshold": 3}}}
    (dense, dense_bytes), (sparse, sparse_bytes) = run("diff", **masks), run("rows", **masks)
    assert sparse.read_bytes() == dense.read_bytes()
    assert sparse_bytes > 0.99 * dense_bytes
    noised, sent = run("rows", site=[{"type": "gaussian_dp", "clip": 1, "noise_multiplier": 1}])
    assert load_file(noised)["t0"].all() and sent > 4 * 2 * 64_000 * 4
