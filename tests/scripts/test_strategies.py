"""Controllers, aggregators and models that are Python scripts: what they can do, and that their numbers are right."""

import numpy as np
import pytest
import safetensors.torch
import torch
from muster import admin
from scripted import loop
from strategies import CLIENT, FEDADAM, FEDAVG, FIRST, TRAINING, assert_close, trained, write_job

MASKS = {"secure_aggregation": {"threshold": 2}}
AGGREGATE = 'def run_round(round):\n    round.model = round.broadcast("train", round.model).aggregate()\n'
DIFFERENCES = loop(
    """
    changes = {name: values - task.params[name] for name, values in trained(task.params, site).items()}
    flare.send(flare.FLModel(params=changes, params_type="DIFF", meta={"NUM_STEPS_CURRENT_ROUND": 10 * site}))
    """,
    before=TRAINING,
)


def averaged(rounds=3, model=FIRST):
    for _ in range(rounds):
        model = {name: sum(site * trained(model, site)[name] for site in (1, 2, 3)) / 6 for name in model}
    return model


@pytest.mark.parametrize(
    ("script", "options"),
    [(FEDAVG, {}), (FEDADAM, {"server_optimizer": {"type": "adam", "lr": 0.1}})],
    ids=["fedavg", "fedadam"],
)
def test_a_short_script_matches_the_built_in(strategy, script, options):
    assert len(script.strip().splitlines()) <= 25
    built_in = strategy("", controller={"type": "fedavg", "rounds": 8, **options})
    scripted = strategy(script, controller={"rounds": 8})
    assert_close(scripted.model(), built_in.model(), 1e-5)
    assert scripted.history("train") == built_in.history("train")
    assert not np.allclose(scripted.model()["w"], FIRST["w"], atol=0.1)


@pytest.mark.parametrize("client", [CLIENT, DIFFERENCES], ids=["weights", "differences"])
@pytest.mark.parametrize("script", [FEDAVG, AGGREGATE], ids=["params", "aggregate"])
def test_params_are_weights_whatever_the_sites_send(strategy, script, client):
    assert_close(strategy(script, client=client).model(), averaged())


def test_aggregate_gives_the_built_ins_bytes_with_any_rule_and_through_edges(strategy):
    for rule, edges in [("average", None), ("median", 2)]:
        options = {"aggregator": {"type": rule}}
        expected = strategy("", controller={"type": "fedavg", **options}).model()
        assert_close(strategy(AGGREGATE, controller=options, edges=edges).model(), expected, 0)


def test_an_aggregators_script_has_state_and_goes_with_a_server_optimizer(strategy):
    script = """
    import numpy as np

    def aggregate(model, results, round):
        round.state["calls"] = round.state.get("calls", 0) + 1
        assert (round.state["calls"], [r.site for r in results]) == (round.number, ["site-1", "site-2", "site-3"])
        return {name: np.median([result.params[name] for result in results], axis=0) for name in model}
    """
    entry = {"type": "fedavg", "server_optimizer": {"type": "sgd", "momentum": 0.5}}
    expected = strategy("", controller={**entry, "aggregator": {"type": "median"}}).model()
    own = {"type": "python", "script": "scripts/strategy.py"}
    assert_close(strategy(script, controller={**entry, "aggregator": own}).model(), expected)


def test_configs_arrive_and_results_may_have_any_tensors(strategy):
    client = loop("""
    import numpy as np
    if flare.is_train():
        extra = {"fisher": np.full(5, task.meta["lr"] * site)}
        flare.send(flare.FLModel(params={"w": task.params["w"] + 1, **extra}, meta={"note": task.meta["note"]}))
    else:
        flare.send(flare.FLModel(params={"counts": np.arange(3) * site}))
    """)
    script = """
    def run_round(round):
        config = lambda site: {"lr": 0.5, "note": f"für {site}"}
        for number, result in enumerate(round.broadcast("train", round.model, config), 1):
            assert result.meta["note"] == f"für site-{number}" and result.withheld == ["b"]
            assert (result.params["fisher"] == 0.5 * number).all() and (result.params["b"] == round.model["b"]).all()
        counts = round.broadcast("count", round.model).sum()
        assert list(counts) == ["counts"]
        round.record("data", {"rows": counts["counts"].sum()})
        round.save_file("notes/counts.txt", str(counts["counts"].tolist()))
    """
    with pytest.warns(admin.MusterWarning, match='leaves "b" out'):
        result = strategy(script, client=client)
    assert result.metrics["data"] == {"rows": 18}
    assert (result.folder / "notes/counts.txt").read_text() == "[0, 6, 12]"


@pytest.mark.parametrize("client", [CLIENT, DIFFERENCES], ids=["weights", "differences"])
def test_send_relay_and_a_model_for_each_site(strategy, client):
    script = """
    def run_round(round):
        own = {site: {name: values * number for name, values in round.model.items()}
               for number, site in enumerate(round.sites, 1)}
        round.model = round.broadcast("train", own.get).aggregate()
        round.model = round.send("train", round.model, site="site-2").params
        visits = round.relay("train", round.model, sites=["site-3", "site-1"])
        assert [visit.site for visit in visits] == ["site-3", "site-1"]
        round.model = visits[-1].params
    """
    own = {site: trained({name: values * site for name, values in FIRST.items()}, site) for site in (1, 2, 3)}
    mean = {name: sum(site * own[site][name] for site in own) / 6 for name in FIRST}
    result = strategy(script, client=client, controller={"rounds": 1})
    assert_close(result.model(), trained(trained(trained(mean, 2), 3), 1))


def test_cohorts_and_quorums_come_from_the_job_or_from_the_call(strategy):
    client = loop("""
    assert flare.get_task_name() != "risky" or site != 2
    flare.send(flare.FLModel(params=task.params))
    """)
    script = """
    def run_round(round):
        drawn = [result.site for result in round.broadcast("train", round.model)]
        assert len(drawn) == 2 and len(round.broadcast("train", round.model, cohort=3)) == 3
        round.record("drawn", dict.fromkeys(drawn, 1))
        if round.number == round.rounds:
            some = round.broadcast("risky", round.model, sites=round.sites, quorum=3, grace=60)
            assert [result.site for result in some] == ["site-1", "site-3", "site-4"]
            assert "AssertionError" in some.failures["site-2"]
    """
    result = strategy(script, client=client, sites=4, controller={"cohort": 2, "rounds": 6})
    assert len({tuple(record)[1:] for record in result.history("drawn")}) > 1


def test_under_masks_a_strategy_gets_only_sums(strategy):
    client = loop(
        """
        figures = {"counts": np.arange(3) * site, "x": np.int64([-(2**60)])}
        params = trained(task.params, site) if flare.is_train() else figures
        scores = flare.get_task_name() == "score"
        meta = {"NUM_STEPS_CURRENT_ROUND": 10 * site}
        flare.send(flare.FLModel(params=None if scores else params, metrics={"loss": site}, meta=meta))
        """,
        before=TRAINING,
    )
    script = """
    import pytest
    from muster.server import MisuseError, Results

    def run_round(round):
        results = round.broadcast("train", round.model)
        for look in [lambda: results[0].params, results.sum, Results(results[:2]).aggregate]:
            pytest.raises(MisuseError, look)
        round.model = results.aggregate()
        sums = round.broadcast("count").sum()
        assert (sums["counts"].tolist(), sums["x"].tolist()) == ([0, 6, 12], [-3 * 2**60])
        round.record("val", round.broadcast("score", round.model, only_metrics=True))
        pytest.raises(MisuseError, round.send, "train", round.model)
    """
    result = strategy(script, client=client, controller=MASKS)
    assert_close(result.model(), averaged(), 1e-5)
    assert result.metrics["val"]["loss"] == pytest.approx(14 / 6)


def test_the_controllers_evaluation_keeps_the_best_model_and_scores_an_early_end(strategy):
    script = """
    def run_round(round):
        round.model["b"][:] = [3, 1, 2][round.number - 1]
        if round.number == 3:
            round.finish_early()
    """
    result = strategy(script, controller={"rounds": 9, "evaluate": {"val": {"every": 2}}})
    assert [(one["round"], one["loss"] - 14 / 6) for one in result.history("val")] == [
        (2, pytest.approx(1)),
        (3, pytest.approx(2)),
    ]
    assert (result.model()["b"][0], result.model(best="val")["b"][0]) == (2, 1)


def test_large_results_are_mapped_and_stay_as_they_are_while_the_script_holds_them(strategy):
    script = """
    import mmap, pytest
    from muster.server import MisuseError

    kept = []

    def run_round(round):
        results = round.broadcast("train", round.model)
        for result in results.one_at_a_time():
            values = base = result.params["w"]
            while getattr(base, "base", None) is not None:
                base = base.base
            assert isinstance(base.obj, mmap.mmap) and "memfd" not in file_of(values)
        values[0] = -1
        assert results[-1].params["w"][0] == 10 * round.number + 3
        kept.append((round.number, results[0].params["w"], results[1]))
        assert all((values == 10 * number + 1).all() for number, values, _ in kept)
        if round.number > 1:
            pytest.raises(MisuseError, lambda: kept[0][2].params).match("only in its own round")

    def file_of(array):
        for line in open("/proc/self/maps"):
            first, last = (int(end, 16) for end in line.split()[0].split("-"))
            if first <= array.ctypes.data < last:
                return line
    """
    client = loop('flare.send(flare.FLModel(params={"w": task.params["w"] + 10 * (task.current_round + 1) + site}))')
    first = {"w": np.zeros(600_000, np.float32)}
    assert strategy(script, client=client, first=first, controller={"rounds": 4}).state == "completed"


def test_weights_that_the_server_has_made_of_a_large_difference_stay_as_they_are_too(strategy):
    script = """
    def run_round(round):
        held = [result.params["w"] for result in round.broadcast("train", round.model)]
        assert [(values.min(), values.max()) for values in held] == [(1, 1), (2, 2), (3, 3)]
    """
    client = loop('flare.send(flare.FLModel(params_type="DIFF", params={"w": task.params["w"] + site}))')
    first = {"w": np.zeros(9_000_000, np.float32)}
    assert strategy(script, client=client, first=first, controller={"rounds": 1}).state == "completed"


def test_small_steps_add_up_in_a_narrow_model_and_counters_are_rounded(strategy, tmp_path):
    script = """
    import torch

    def run_round(round):
        assert round.model["w"].dtype == torch.float32
        (result,) = round.broadcast("train", round.model)
        round.model = {"w": result.params["w"] + 0.001, "n": result.params["n"] + 0.75}
    """
    client = loop(
        "assert task.params['w'].dtype == torch.bfloat16\nflare.send(flare.FLModel(params=task.params))", "import torch"
    )
    job = write_job(tmp_path / "job", script, client, {"rounds": 50}, sites=1)
    safetensors.torch.save_file({"w": torch.ones(2).bfloat16(), "n": torch.tensor(5)}, job / "first.safetensors")
    model = admin.simulate(job, 1).model()
    assert (model["w"][0], model["n"], model["n"].dtype) == (torch.tensor(1.05).bfloat16().item(), 55, np.int64)


@pytest.mark.parametrize("path", ["scripts/strategy.py:make", "scripts/strategy.py", "model.py:build"])
def test_a_script_builds_the_first_model_from_the_jobs_seed(strategy, tmp_path, path):
    script = "import numpy as np\nbuild = make = lambda: {'w': np.random.rand(2, 3), 'layer': [np.ones(1, 'f4')]}\n"
    job = write_job(
        tmp_path / "job", script, loop("flare.send(task)"), {"type": "fedavg"}, None, model={"script": path}
    )
    (job / "model.py").write_text(script)
    models = [admin.simulate(job, 3, set={"seed": seed}).model() for seed in (1, 1, 2)]
    assert {name: str(values.dtype) for name, values in models[0].items()} == {"layer#0": "float32", "w": "float64"}
    assert np.array_equal(models[0]["w"], models[1]["w"]) and not np.allclose(models[0]["w"], models[2]["w"])


def test_a_strategy_may_make_the_first_model_itself(strategy):
    script = """
    import numpy as np

    def run_round(round):
        round.model = {"w": round.model.get("w", np.zeros(2)) + 1}
    """
    assert strategy(script, first=None).model()["w"].tolist() == [3, 3]


def test_the_example_learns_and_is_the_demo_without_libtorch(muster, tmp_path):
    ran = muster("demo", "--numpy", "--out", tmp_path / "out", env=admin._command.with_this_python())
    history = admin.JobResult(tmp_path / "out").history("test")
    assert history[-1]["loss"] < history[0]["loss"] / 1.5
    assert f"scores {100 * history[-1]['accuracy']:.2f}%" in ran.stdout and history[-1]["accuracy"] > 0.8


ADDS_ITS_NUMBER = loop("""
params = {name: 0 * values + site for name, values in task.params.items() if (site, name) != (3, task.meta.get("but"))}
flare.send(flare.FLModel(params=params, metrics={"loss": site, "seed": task.meta["seed"]},
                         meta={"NUM_STEPS_CURRENT_ROUND": site}))
""")


@pytest.mark.parametrize(
    ("edit", "mean"),
    [
        ("results[2].params['b'] = results[2].params['b'].clip(0, 1)", 8 / 6),
        ("results[2].params['b'] *= 0", 5 / 6),
        ("results[2].params = results[0].params", 8 / 6),
        ("results[2].weight = 0.5", 6.5 / 3.5),
        ("results = results[:2]", 5 / 3),
        ("results[2].params", 14 / 6),
    ],
)
def test_aggregate_follows_what_the_script_has_changed(strategy, edit, mean):
    script = f"""
    def run_round(round):
        results = round.broadcast("train", round.model)
        {edit}
        round.model = results.aggregate()
    """
    assert strategy(script, client=ADDS_ITS_NUMBER, controller={"rounds": 1}).model()["b"] == pytest.approx([mean] * 2)


def test_a_rounds_records_add_up_and_its_config_arrives_whole(strategy):
    script = """
    def run_round(round):
        for site in round.sites:
            round.model = round.send("train", round.model, {"seed": 7}, site=site).params
        round.record("train", {"norm": 1})
    """
    history = strategy(script, client=ADDS_ITS_NUMBER, controller={"rounds": 1}).history("train")
    assert history == [{"round": 1, "loss": pytest.approx(14 / 6), "seed": 7, "norm": 1}]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("round.modle = round.model", "no attribute 'modle'"),
        ("round.broadcast('train', round.model, {'but': 'b'}).sum()", '"b" has no sum: of it site-3 sends none'),
        ("round.broadcast('count', {'n': np.int64([2**62])}, {}).sum()", 'the sum of "n" does not fit 64 bits'),
    ],
)
def test_a_slip_that_would_change_a_number_is_an_error(strategy, line, said):
    client = loop("flare.send(task)") if "count" in line else ADDS_ITS_NUMBER
    with pytest.raises(admin.JobFailed, match=said):
        strategy(f"import numpy as np\ndef run_round(round):\n    {line}", client=client, controller={"rounds": 1})


def test_training_that_is_thrown_away_and_a_count_that_does_not_weigh_are_warned_of(strategy):
    client = loop("flare.send(flare.FLModel(params=task.params, meta={'num_examples': 9}))")
    with pytest.warns(admin.MusterWarning):
        result = strategy("def run_round(round): round.broadcast('train', round.model)", client=client, sites=1)
    assert "did not change round.model" in str(result.warnings) and "weighs 1 without" in str(result.warnings)
