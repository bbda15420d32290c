"""The accountant, the sampling and the noise, from what a server sees."""

import dp_accounting
import numpy as np
import pytest
from one_site import zeros
from scipy import stats

LINEAR = {"type": "torch.mlp", "layers": [2, 2]}


def test_the_accountant_agrees_with_dp_accounting_on_drawn_settings(site):
    draw = np.random.default_rng(0)
    for _ in range(12):
        rate, multiplier = 10 ** draw.uniform(-3, -0.3), 10 ** draw.uniform(-0.15, 1)
        steps, delta = int(10 ** draw.uniform(0, 3)), 10.0 ** -draw.integers(4, 9)
        private = {"clip": 1, "noise_multiplier": multiplier, "sample_rate": rate, "delta": delta}
        one = site().with_arrays(np.ones((6, 2), np.float32), [0, 1] * 3)
        ours = one.run(LINEAR, {"steps": steps, "dp_sgd": private}, controller={"rounds": 2}).spent()["record"]
        event = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(multiplier))
        by_renyi = dp_accounting.rdp.RdpAccountant().compose(event, 2 * steps).get_epsilon(delta)
        least = dp_accounting.pld.PLDAccountant().compose(event, 2 * steps).get_epsilon(delta)
        assert least <= ours["epsilon"] <= 1.01 * by_renyi, private


def test_epsilon_is_for_all_rounds_of_all_controllers(site):
    rounds = [{"type": "fedavg", "rounds": 3}, {"type": "cyclic", "rounds": 2}]
    trainer = {"epochs": 2, "batch_size": 7, "dp_sgd": {"clip": 1, "epsilon": 2}}
    one = site().with_arrays(np.ones((30, 2), np.float32), [0, 1] * 15)
    spent = one.run(LINEAR, trainer, server={"controllers": rounds}).spent()
    assert 1.995 < spent["record"]["epsilon"] <= 2 and spent["releases"] == 5
    assert spent["epsilon"] is None and not spent["record"]["covers_all"]
    assert "7.3" in spent["record"]["meaning"] and not one.summary()["metrics"].get("train")


def test_even_an_empty_batch_gets_gaussian_noise_that_the_seed_does_not_fix(site):
    def noise():
        private = {"clip": 0.5, "noise_multiplier": 3, "sample_rate": 1e-9}
        one = site().with_arrays(np.ones((8, 1001), np.float32), [0, 1] * 4)
        trainer = {"steps": 1, "optimizer": {"lr": 8e-9}, "dp_sgd": private}
        one.run({"type": "torch.mlp", "layers": [1001, 999]}, trainer, zeros(1001, 999))
        return one.model()["0.weight"].flatten().double().numpy() / 1.5

    first, second = noise(), noise()
    assert stats.kstest(first, "norm").pvalue > 1e-7 and first.std() == pytest.approx(1, abs=0.005)
    assert 30 < (abs(first) > 3.9).sum() < 170
    half = len(first) // 2 + 1
    for one, other in [(first, second), (first[1:], first[:-1]), (first[half:] ** 2, first[: half - 1] ** 2)]:
        assert abs(np.corrcoef(one, other)[0, 1]) < 0.01


def trained_on_canaries(site, present, private, steps):
    """Each canary has an input of its own, and a gradient far over the clip. Returns how far each input's weights have
    moved toward its canary's label, in units of a clip of 1."""
    x = 1000 * np.eye(len(present), dtype=np.float32)[present]
    rate = 1e-9
    trainer = {"steps": steps, "optimizer": {"lr": rate * len(x) * private["sample_rate"]}, "dp_sgd": private}
    one = site().with_arrays(x, np.zeros(len(x), np.int64))
    weights = one.run({"type": "torch.mlp", "layers": [len(present), 2]}, trainer, zeros(len(present), 2)).model()
    return (weights["0.weight"][0] - weights["0.weight"][1]).double().numpy() / rate / np.sqrt(2), one


def test_each_step_takes_each_record_by_itself_with_its_chance(site):
    def counts():
        private = {"clip": 1, "noise_multiplier": 0, "sample_rate": 0.3}
        moved, _ = trained_on_canaries(site, np.full(2000, True), private, 10)
        assert moved == pytest.approx(moved.round(), abs=0.01)
        return moved.round()

    first, second = counts(), counts()
    assert first.mean() == pytest.approx(3, abs=0.18) and first.var() == pytest.approx(2.1, abs=0.37)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.12


def audit(site, clip, multiplier):
    """A lower bound on epsilon at 99.99% confidence, and the job's own figure.

    No canary touches another's input, so one job is 2,000 independent trials with a canary and 2,000 without.
    """
    present, steps = np.arange(4000) % 2 == 0, 4
    private = {"clip": clip, "noise_multiplier": multiplier, "sample_rate": 0.5}
    moved, one = trained_on_canaries(site, present, private, steps)
    guesses = moved > 2 * clip * multiplier * np.sqrt(steps)

    def interval(guessed):
        return stats.binomtest(int(guessed.sum()), len(guessed)).proportion_ci(0.9999)

    bound = np.log((interval(guesses[present]).low - 1e-5) / interval(guesses[~present]).high)
    return bound, one.spent()["record"]["epsilon"]


def test_an_audit_stays_under_the_claim_and_passes_it_if_the_noise_or_the_clip_is_broken(site):
    bound, claim = audit(site, clip=1, multiplier=3)
    # Both are what a trainer would do that made the same claim: with an eighth of the noise, or 8 times the clip.
    too_quiet, unclipped = audit(site, clip=1, multiplier=3 / 8)[0], audit(site, clip=8, multiplier=3 / 8)[0]
    print(f"claim {claim:.2f}, bound {bound:.2f}, less noise {too_quiet:.2f}, looser clip {unclipped:.2f}")
    assert bound < claim < min(too_quiet, unclipped)


def test_epsilon_covers_the_rounds_of_an_edge_and_those_of_a_later_controller(muster, site):
    one = site().with_arrays(np.eye(20, 2, dtype=np.float32), np.arange(20) % 2)
    controllers = [{"type": "fedavg", "rounds": 2, "edge_rounds": 3}, {"type": "fedavg", "rounds": 4}]
    trainer = {"steps": 1, "dp_sgd": {"clip": 1, "epsilon": 2, "sample_rate": 0.5}}
    one.write(LINEAR, trainer, server={"controllers": controllers})
    muster("simulate", one.job, "--sites", one.home.parent, "--edges", 1, "--out", one.out)
    assert one.spent()["releases"] == 10 and 1.99 < one.spent()["record"]["epsilon"] <= 2
