"""No number of a script's changes or vanishes without a word."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
from scripted import loop

INF = float("inf")
MASKS = {"secure_aggregation": {"threshold": 2}}


def weighing(weight, value="task.params['t0'] * 0 + site"):
    meta = f"{{'NUM_STEPS_CURRENT_ROUND': {weight}}}"
    return loop(f"flare.send(flare.FLModel(params={{'t0': {value}}}, metrics={{'m': site}}, meta={meta}))")


@pytest.mark.parametrize(("controller", "flags"), [({}, []), (MASKS, []), ({}, ["--edges", 1])])
def test_d1_weights_may_be_fractions(run, controller, flags):
    summary, model = run(weighing("[0.25, 0.75][site - 1]"), *flags, controller=controller)
    assert model["t0"].tolist() == pytest.approx([1.75] * 3, abs=1e-4)
    assert summary["metrics"]["train"]["m"] == 1.75


def scoring(auc):
    return loop(f"flare.send(flare.FLModel(params=task.params, metrics={{'auc': {auc}}}))", "from math import nan")


PATIENT = {"rounds": 10, "evaluate": {"val": {}}, "early_stopping": {"metric": "auc", "patience": 3}}


def test_d2_an_undefined_metric_is_left_out_of_the_mean(run):
    summary, _ = run(scoring("nan if site == 1 else task.current_round / 10"), controller=PATIENT)
    assert summary["rounds"] == 10 and summary["best"]["val"] == {"round": 10, "metrics": {"auc": 0.9}}
    assert 'the metric "auc" of val has been NaN at site-1, which the mean leaves out' in summary["warnings"]


def test_d2_a_metric_that_starts_undefined_ends_no_job(run):
    summary, _ = run(scoring("nan if task.current_round < 5 else task.current_round / 10"), controller=PATIENT)
    assert summary["rounds"] == 10


def test_d2_a_poor_sites_nan_does_not_make_a_round_the_best(run):
    auc = "0.5 + task.current_round / 100 if site == 1 else nan if task.current_round == 2 else 0.1"
    assert run(scoring(auc), controller=PATIENT)[0]["best"]["val"]["round"] == 10


@pytest.mark.parametrize(
    ("name", "buffers"), [("bn/moving_variance", None), ("batch_stats/bn/var", None), ("spread", ["spr*"])]
)
def test_d3_a_server_optimizer_steps_no_buffer(run, first_model, name, buffers):
    model = {**first_model({name: torch.ones(1), "w": torch.ones(1)}), **({"buffers": buffers} if buffers else {})}
    text = loop("flare.send(flare.FLModel(params={name: [0.1] for name in task.params}))")
    _, model = run(text, model=model, controller={"server_optimizer": {"type": "adam", "lr": 0.1}})
    assert model[name].item() == pytest.approx(0.1) and model["w"].item() == pytest.approx(0.8, abs=0.01)


def test_d3_a_buffer_that_fits_nothing_is_an_error(run):
    summary, _ = run(weighing(1), model={"buffers": ["t9"], "type": "zeros", "values": 1})
    assert '"t9" in the model\'s buffers fits no tensor' in summary["reason"]


DIFFERENCE = "flare.send(flare.FLModel('DIFF', {'w': task.params['w'] * 0 + 0.002}))"


@pytest.mark.parametrize(
    ("body", "controller", "flags"),
    [
        (DIFFERENCE, {}, []),
        ("flare.send(flare.FLModel(params={'w': task.params['w'] + 0.002}))", {}, []),
        (DIFFERENCE, MASKS, []),
        (DIFFERENCE, {}, ["--edges", 1]),
        (DIFFERENCE, {"aggregator": {"type": "median"}}, []),
        (DIFFERENCE, {"server_optimizer": {"type": "sgd"}}, []),
        (DIFFERENCE, {"type": "cyclic", "rounds": 10}, []),
    ],
)
def test_d4_small_updates_to_a_bf16_model_add_up(run, first_model, body, controller, flags):
    first = first_model({"w": torch.ones(2, dtype=torch.bfloat16)})
    _, model = run(loop(body), *flags, model=first, controller={"rounds": 20, **controller})
    assert torch.equal(model["w"], torch.full((2,), 1.04, dtype=torch.bfloat16))


def test_d4_a_large_change_to_a_bf16_model_is_not_sent_as_a_difference(run, first_model):
    first = first_model({"w": torch.tensor([1000], dtype=torch.bfloat16)})
    _, model = run(loop("flare.send(flare.FLModel(params={'w': [0.1]}))"), model=first, controller={"rounds": 1})
    assert torch.equal(model["w"], torch.tensor([0.1], dtype=torch.bfloat16))


def test_d5_a_script_gets_the_splits_that_site_check_shows(run, muster, tmp_path):
    rows = [f"p{row},{row % 7},{row * 0.5},{row % 2}" for row in range(200)]
    (tmp_path / "rows.csv").write_text("\n".join(["id,a,b,y", *rows]))
    table = {"format": "csv", "train": tmp_path / "rows.csv", "label": "y", "id": "id", "na": ["-", "9"]}
    datasets = {"d": {**table, "holdout": {"val": 0.2}}, "f": {"format": "files", "parts": [table["train"]] * 2}}
    text = loop(
        """
        entry = flare.dataset("d")
        found = {split: open(entry[split]).read().split()[1:] for split in ["train", "val"]}
        json.dump([entry, found, flare.dataset("f")], open(sys.argv[1], "w"))
        flare.send(task)
        """,
        "import json, sys",
    )
    summary, model = run(text, sites=1, site={"datasets": datasets}, executor={"args": [str(tmp_path / "seen")]})
    assert model, summary["reason"]
    entry, found, files = json.loads((tmp_path / "seen").read_text())
    assert sorted(found["train"] + found["val"]) == sorted(rows) and "holdout" not in entry
    assert entry["na"] == ["-", "9"] and files["parts"] == [str(table["train"])] * 2
    config = tmp_path / "sites/site-1/site.yml"
    muster("data", "split", config, "--dataset", "d", "--sites", 1, "--out", tmp_path / "split")
    assert sorted(found["val"]) == sorted((tmp_path / "split/site-1/val.csv").read_text().split()[1:])


def test_d5_a_datasets_numbers_and_flags_keep_their_types(run, tmp_path):

    np.save(tmp_path / "x.npy", np.zeros((9, 1)))
    datasets = {"a": {"format": "npy", "train": {"x": tmp_path / "x.npy"}, "channels_last": True}}
    text = loop("assert flare.dataset('a')['channels_last'] is True; flare.send(task)")
    summary, model = run(text, sites=1, site={"datasets": datasets})
    assert model, summary["reason"]


@pytest.mark.parametrize(
    ("result", "said"),
    [
        ("params={'t0': task.params['t0']}", 'leaves "t1" out of its results'),
        ("params=task.params, optimizer_params={'m': 1}", "sends optimizer_params"),
        ("params=task.params, meta={'sizes': [1, 2]}", 'puts "sizes" into meta'),
        ("params={name: one + 1 for name, one in task.params.items()}", 'changes the model in the task "evaluate"'),
        ("params={name: one + flare.is_train() for name, one in task.params.items()}", None),
    ],
)
def test_d6_what_is_dropped_is_said(run, result, said):
    text = loop(f"flare.send(flare.FLModel({result}, metrics={{'loss': 1}}))")
    model = {"type": "zeros", "values": 2, "tensors": 2}
    warnings = run(text, sites=1, model=model, controller={"evaluate": {"val": {}}})[0]["warnings"]
    assert [said in warning and "site-1" in warning for warning in warnings] == ([True] if said else [])


def test_d6_a_warning_stays_at_a_site_that_shares_no_points(run):
    text = loop("flare.send(flare.FLModel(params=task.params, meta={'Jane Doe': [1]}))")
    summary, _ = run(text, sites=1, site={"policy": {"share_points": False}})
    assert summary["warnings"] == [] and "Jane Doe" in summary["output"]


def test_d6_a_site_that_never_makes_the_quorum_is_named(run):
    text = loop("time.sleep(30 * (site - 1)); flare.send(task)", "import time")
    summary, _ = run(text, "--workers", 2, controller={"rounds": 4, "quorum": 1})
    assert [one[:38] for one in summary["warnings"]] == ["the quorum has been met without site-2"]


def test_d6_a_slow_save_ends_and_the_last_points_arrive(run, tmp_path):
    text = loop("flare.send(task)", "import time") + (
        f"\ntime.sleep(6)\nopen('{tmp_path}/saved', 'w').close()\nflare.log('last', 0.5)"
    )
    run(text, sites=1, site={"abort_grace": "1s"})
    assert (tmp_path / "saved").exists() and "last = 0.5" in (tmp_path / "out/logs/sites/site-1.log").read_text()


def test_d6_a_script_that_outstays_its_exit_timeout_is_stopped(run):
    text = loop("flare.send(task)", "import time") + "\ntime.sleep(300)"
    summary, model = run(text, sites=1, executor={"exit_timeout": "200ms"})
    assert model and "has not exited within its exit_timeout" in summary["output"]


PLUS_ONE = "flare.send(flare.FLModel(params={name: one + 1 for name, one in task.params.items()}))"
NOISE = "--set=site.task_result_filters=[{type: gaussian_dp, clip: 100, noise_multiplier: 1e-6}]"


@pytest.mark.parametrize(
    ("body", "controller", "flags"),
    [
        (PLUS_ONE, {}, []),
        ("flare.send(flare.FLModel('DIFF', {name: one + 1 - one for name, one in task.params.items()}))", {}, []),
        (PLUS_ONE, MASKS, []),
        (PLUS_ONE, {}, ["--edges", 1]),
        (PLUS_ONE, {}, [NOISE]),
        (PLUS_ONE, {}, ["--set=site.task_result_filters=[{type: clip, norm: 1.5}]"]),
        (PLUS_ONE, {}, ["--set=compression={results: {type: quantize}, task_data: {type: quantize}}"]),
        (PLUS_ONE, {"aggregator": {"type": "median"}}, []),
        (PLUS_ONE, {"aggregator": {"type": "alpha_fed"}}, []),
        (PLUS_ONE, {"server_optimizer": {"type": "sgd", "momentum": 1e-9}}, []),
        (PLUS_ONE, {"type": "cyclic", "rounds": 1}, []),
    ],
)
def test_d7_an_infinity_that_the_task_has_too_passes(run, first_model, tmp_path, body, controller, flags):
    first = first_model({"mask": torch.tensor([0, -INF, INF]), "w": torch.zeros(1)})
    summary, model = run(loop(body), *flags, model=first, controller=controller)
    assert model, summary["reason"]
    assert model["mask"].tolist() == pytest.approx([2, -INF, INF], abs=0.01)
    if not controller and not flags:
        last = json.loads((tmp_path / "out/rounds.jsonl").read_text().splitlines()[-1])
        assert last["sites"]["site-1"]["norm"] == pytest.approx(2**0.5)


@pytest.mark.parametrize("value", ["1e999", "-1e999", "float('nan')"])
def test_d7_any_other_infinity_is_refused(run, first_model, value):
    text = loop(f"flare.send(flare.FLModel(params={{'mask': [{value}, 1e999]}}))")
    summary, _ = run(text, model=first_model({"mask": torch.tensor([0, INF if value != "1e999" else -INF])}))
    assert 'tensor "mask" holds a NaN or an infinity' in summary["reason"]


def test_d7_an_observer_replaces_its_infinity_or_the_job_says_why_it_cannot(run):
    text = loop("flare.send(flare.FLModel(params={'least': [site if task.params else 1e999, -1e999]}))")
    _, model = run(text, model={"from_site": "site-1"})
    assert model["least"].tolist() == [1.5, -INF]
    summary, _ = run(text, model={"from_site": "site-1"}, compression={"results": {"type": "quantize"}})
    assert 'tensor "least" has a number where the model has an infinity' in summary["reason"]


def test_d8_tied_weights_their_copies_and_extra_state_work(run, first_model):
    before = """
        import torch
        class Net(torch.nn.Sequential):
            def get_extra_state(self): return {"version": 2}
            def set_extra_state(self, state): assert state == {"version": 2}
        network = Net(*(torch.nn.Linear(2, 2, bias=False) for _ in "ab"))
        network[1].weight = network[0].weight
    """
    body = """
        network.load_state_dict(task.params)
        network[1].weight.data += 1
        state = network.state_dict()
        flare.send(flare.FLModel(params={name: one.cpu().clone() if "weight" in name else one for name, one in state.items()}))
    """  # noqa: E501
    summary, model = run(loop(body, before), sites=1, model=first_model({"0.weight": torch.zeros(2, 2)}))
    assert model, summary["reason"]
    assert model["0.weight"].tolist() == [[2, 2], [2, 2]] and summary["warnings"] == []


@pytest.mark.parametrize("controller", [{}, MASKS, {"type": "cyclic", "rounds": 1}])
def test_d9_a_site_with_no_weight_sits_the_round_out(run, controller):
    summary, model = run(weighing("site != 1", "task.params['t0'] * 0 + min(site, 2)"), sites=3, controller=controller)
    assert model["t0"].tolist() == pytest.approx([2] * 3, abs=1e-4)
    assert 'site-1 sits out the task "train": it has no rows, or their weight is 0' in summary["warnings"]


def test_d9_a_site_with_no_rows_sits_the_round_out(run, sites_folder, muster, job, tmp_path):
    folder = sites_folder(2)
    for name, rows in [("site-1", 0), ("site-2", 9)]:
        np.save(folder / name / "x.npy", np.ones((rows, 2), np.float32))
        np.save(folder / name / "y.npy", np.zeros(rows, np.int64))
        (folder / name / "site.yml").write_text("datasets: {d: {format: npy, train: {x: x.npy, y: y.npy}}}")
    trainer = "--set=site.executors=[{tasks: train, type: torch.trainer, dataset: d}]"
    model = {"type": "torch.mlp", "layers": [2, 2]}
    muster("simulate", job("", model=model), "--sites", folder, "--out", tmp_path / "out", trainer)
    assert "site-1 sits out" in (tmp_path / "out/summary.json").read_text()


@pytest.mark.parametrize("as_torch", [True, False])
def test_d13_every_dtype_is_carried_and_averaged(run, first_model, as_torch):
    dtypes = [torch.uint16, torch.uint32, torch.uint64, torch.complex64, torch.float8_e4m3fn, torch.float8_e5m2]
    first = {str(dtype)[6:]: torch.tensor([1, 4]).to(dtype) for dtype in dtypes}
    first["complex64"] += 1j
    first["key"] = torch.from_numpy(np.array([2**64 - 3], np.uint64))
    for dtype in dtypes[-2:]:
        every = torch.arange(256, dtype=torch.uint8).view(dtype)
        first[f"every {dtype}"] = every.float()[every.float().isfinite()].to(dtype)
    body = """
        if torch:
            assert all(str(one.dtype) == "torch." + name for name, one in task.params.items() if name[0] not in "ke")
        more = {name: (one.to(torch.complex64 if name[0] == "c" else torch.float32) if torch else one) + 2 * site - 2
                for name, one in task.params.items() if name[0] not in "ke"}
        flare.send(flare.FLModel(params={**task.params, **more}))
    """
    text = loop(body, "import torch" if as_torch else "torch = None")
    summary, model = run(text, model=first_model(first), controller={"rounds": 1})
    assert model, summary["reason"]
    for name, tensor in first.items():
        assert model[name].dtype == tensor.dtype
        if name[0] in "ke":
            assert model[name].view(torch.uint8).tolist() == [
                0 if byte == 128 else byte for byte in tensor.view(torch.uint8).tolist()
            ]
        else:
            assert model[name].to(torch.complex64).tolist() == (tensor.to(torch.complex64) + 1).tolist()


def test_d13_a_whole_number_is_never_rounded_in_silence(run, first_model):
    text = loop("flare.send(flare.FLModel('DIFF', {'count': 0.5}))")
    summary, _ = run(text, sites=1, model=first_model({"count": torch.tensor(1)}))
    assert '"count" has values that the model\'s int64 cannot hold' in summary["reason"]


@pytest.mark.parametrize("named", ["base", "base/model.safetensors.index.json"])
@pytest.mark.parametrize("withheld", [False, True])
def test_d13_a_first_model_may_be_in_shards(run, tmp_path, named, withheld):
    base = tmp_path / "job/base"
    base.mkdir(parents=True)
    for name in "ab":
        safetensors.torch.save_file({name: torch.ones(1)}, base / f"{name}.safetensors")
    (base / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {n: f"{n}.safetensors" for n in "ab"}})
    )
    (base / "config.json").write_text("{}")
    (base / "notes.txt").write_text("not for the sites")
    listing = f"assert len(os.listdir('base')) == {2 if withheld else 4}\n"
    flags = ["--set=server.task_data_filters=[{type: exclude, tensors: b}]"] if withheld else []
    summary, model = run(loop(listing + PLUS_ONE, "import os"), *flags, model={"file": named})
    assert model, summary["reason"]
    assert (model["a"], model["b"]) == (3, 1 if withheld else 3) and (tmp_path / "out/config.json").exists()
    assert safetensors.safe_open(tmp_path / "out/model.safetensors", "pt").metadata() == {"format": "pt"}


@pytest.mark.parametrize("key", ["num_steps_current_round", "NUM_STEP_CURRENT_ROUND"])
def test_a_misspelt_weight_is_not_taken_for_a_note(run, key):
    summary, _ = run(loop(f"flare.send(flare.FLModel(params=task.params, meta={{'{key}': site}}))"))
    assert f'meta has "{key}"' in summary["reason"]


def test_an_infinite_metric_is_named_with_its_site(run):
    summary, _ = run(loop("flare.send(flare.FLModel(params=task.params, metrics={'loss': [1, 1e999][site - 1]}))"))
    assert summary["warnings"] == ['the metric "loss" of train has been infinite at site-2']
