"""What a site keeps from round to round gives the same model through any crash."""

import json
import re

import numpy as np
import pytest
import safetensors.torch
import torch
from federation import Federation, wait_until
from scripted import HOLD, SITE, loop, model_after_troubles

MOMENTUM = """
    hold()
    {each}
    state["v"] = 0.9 * state["v"] + np.float32(site * (task.current_round + 1))
    count = flare.state_dir() / "deep" / "count"
    count.parent.mkdir(exist_ok=True)
    count.write_text(count.read_text() + "i" if count.exists() else "i")
    flare.save_state(state)
    flare.send(flare.FLModel(params={{"t0": task.params["t0"] + state["v"] * len(count.read_text())}}))
"""
LOAD = 'state = flare.load_state() or {"v": np.zeros(3, np.float32)}'


@pytest.mark.parametrize("once", [True, False])
def test_state_and_files_survive_a_pause_and_three_kills(run, program, tmp_path, once):
    text = loop(MOMENTUM.format(each="" if once else LOAD), f"import numpy as np\n{HOLD}\n{LOAD if once else ''}")
    _, model = run(text, controller={"rounds": 5})
    velocities = [sum(1.5 * step * 0.9 ** (last - step) for step in range(1, last + 1)) for last in range(1, 6)]
    assert model["t0"][0].item() == pytest.approx(sum(v * n for n, v in enumerate(velocities, 1)))
    troubled = model_after_troubles(program, tmp_path / "real", tmp_path / "job", {"site-1": SITE, "site-2": SITE})
    assert troubled == (tmp_path / "out/model.safetensors").read_bytes()


def test_a_script_that_holds_state_which_has_not_counted_starts_again(run, tmp_path):
    body = f"""
        state["n"] += 1
        flare.save_state(state)
        spoilt = task.current_round == 1 and not os.path.exists("{tmp_path}/once")
        if spoilt: open("{tmp_path}/once", "w").close()
        flare.send(flare.FLModel(params={{"t0": [float("nan") if spoilt else state["n"]] * 3}}))
    """
    text = loop(body, "import os\nstate = flare.load_state() or {'n': 0}")
    summary, model = run(text, sites=1, controller={"rounds": 3, "max_failed_rounds": 2})
    assert model["t0"][0] == 3 and "starts again" in summary["output"]


def test_state_comes_back_as_it_was_saved(run):
    before = """
        import numpy as np, torch
        saved = {"a": [1, 2.5, None, True, float("inf"), "é", 2**70], 3: (np.float32(2), b"\\0", {4}), (1, 2): {},
                 "t": torch.ones(2, dtype=torch.bfloat16), "s": torch.tensor(3), "n": np.arange(4).reshape(2, 2).T}
    """
    body = """
        assert repr(flare.load_state()) == repr(saved if task.current_round else None)
        flare.save_state(saved)
        flare.send(task)
    """
    summary, model = run(loop(body, before), sites=1)
    assert model, summary["output"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("flare.save_state({'a': [print]})", "the state['a'][0] is a builtin_function_or_method"),
        ("flare.send(task); flare.save_state(1)", "must come between receive() and send()"),
        ("(flare.state_dir() / 'key').symlink_to('/'); flare.send(task)", "key is neither"),
    ],
)
def test_what_cannot_be_kept_is_named_with_its_line(run, body, cause):
    reason = run(loop(body), sites=1)[0]["reason"]
    assert cause in reason and "(scripts/train.py, line 6)" in reason


@pytest.mark.parametrize("kind", ["FULL", "DIFF"])
def test_a_script_with_scaffold_finds_the_optimum_that_fedavg_drifts_from(run, kind):
    """The sites' losses are a (w - c)^2 / 2, whose sum is least at 0.8."""
    body = f"""
        a, c, start = [1, 4][site - 1], site - 1, task.params["t0"].copy()
        own = flare.load_state() if flare.load_state() is not None else 0 * start
        shared = task.meta.get("scaffold_c_global", {{"t0": own}})["t0"]
        w = start
        for _ in range(10):
            w = w - 0.05 * (a * (w - c) + shared - own)
        change = (start - w) / 0.5 - shared
        flare.save_state(own + change)
        params = {{"t0": w if "{kind}" == "FULL" else w - start}}
        flare.send(flare.FLModel("{kind}", params, meta={{"scaffold_c_diff": {{"t0": change}}}}))
    """
    assert run(loop(body), controller={"rounds": 40, "scaffold": True})[1]["t0"][0] == pytest.approx(0.8, abs=1e-4)
    assert run(loop(body), controller={"rounds": 40})[1]["t0"][0] < 0.75


def test_scaffold_is_never_ignored(run):
    assert "scaffold_c_diff" in run(loop("flare.send(task)"), controller={"scaffold": True})[0]["reason"]
    sends = "flare.send(flare.FLModel(params=task.params, meta={{'scaffold_c_diff': {}}}))"
    summary, _ = run(loop(sends.format("{'module.t0': task.params['t0']}")), controller={"scaffold": True})
    assert '"module.t0", which the model has not' in summary["reason"]
    summary, _ = run(loop(sends.format("{}")), controller={"scaffold": True})
    assert 'leaves "t0" out of meta["scaffold_c_diff"]' in summary["warnings"][0]


@pytest.fixture
def trainer_job(job, tmp_path):
    """Its one batch has all rows, so that the order of rows makes no difference."""
    random = np.random.default_rng(1)
    np.save(tmp_path / "x.npy", random.normal(size=(20, 3)).astype(np.float32))
    np.save(tmp_path / "y.npy", np.arange(20) % 2)
    site = {"datasets": {"d": {"format": "npy", "train": {"x": tmp_path / "x.npy", "y": tmp_path / "y.npy"}}}}

    def write(rounds, **options):
        entry = {"tasks": "train", "type": "torch.trainer", "dataset": "d", "shuffle": False, **options}
        model = {"type": "torch.mlp", "layers": [3, 2]}
        folder = job("", sites=1, model=model, controller={"rounds": rounds}, site={"executors": [entry]})
        (folder / "scripts/train.py").unlink()
        return folder

    return site, write


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "rmsprop", "adagrad"])
def test_with_keep_optimizer_rounds_are_one_long_training(muster, trainer_job, sites_folder, tmp_path, optimizer):
    site, write = trainer_job
    options = {"optimizer": {"type": optimizer, **({"momentum": 0.9} if optimizer in ("sgd", "rmsprop") else {})}}
    models = []
    for rounds, more in [(1, {"steps": 6}), (3, {"steps": 2, "keep_optimizer": True}), (3, {"steps": 2})]:
        folder, out = write(rounds, **options, **more), tmp_path / str(len(models))
        muster("simulate", folder, "--sites", sites_folder(1, site), "--out", out)
        models.append(safetensors.torch.load_file(out / "model.safetensors")["0.weight"])
    assert torch.equal(models[0], models[1]) and not torch.allclose(models[0], models[2])


def test_d14_the_trainers_curve_goes_on_from_round_to_round(muster, trainer_job, sites_folder, tmp_path):
    site, write = trainer_job
    muster("simulate", write(4, steps=50), "--sites", sites_folder(1, site), "--out", tmp_path / "out")
    steps = re.findall(r"step (\d+): loss", (tmp_path / "out/logs/sites/site-1.log").read_text())
    assert steps == ["50", "100", "150", "200"]


def test_d14_a_second_download_reaches_a_program_that_has_the_curves_open(program, job, tmp_path):
    text = loop("flare.log('x', 1); hold(); flare.send(task)", HOLD)
    (tmp_path / "hold-1").touch()
    text = text.replace("os.environ.get('HOLD')", f"'{tmp_path}'")
    with Federation(program, tmp_path, {"site-1": SITE}) as federation:
        name = federation.admin("job", "submit", job(text, sites=1))
        wait_until(lambda: "holding round 1" in federation.log("site-1"))
        federation.admin("job", "download", name, "--out", tmp_path / "out")
        curves = tmp_path / "out/tensorboard/server/events.out.tfevents.muster"
        with open(curves, "rb") as watched:
            seen = watched.read()
            (tmp_path / "hold-1").unlink()
            wait_until(lambda: federation.status(name)["state"] == "completed")
            federation.admin("job", "download", name, "--out", tmp_path / "out")
            assert seen + watched.read() == curves.read_bytes() != seen
    assert json.loads((tmp_path / "out/summary.json").read_text())["rounds"] == 2
