"""What must hold under this version, given a folder that `before.record` has filled."""

import json
import math
import time

import pytest
from before import EARLIER_ROUNDS, PAUSED_AT, ROUNDS
from deployment import wait_until
from results import differences, history, model_digests, predictions, snapshot

# These are the terms of jobs/noised/job.yml, site.yml and jobs/late/job.yml in tests/released/1/upgrade.
NOISE_MULTIPLIER, DELTA, BUDGET = 6, 1e-5, 3
WAIT_FOR_SITES = 2
SITE_TIMEOUT = 3

PARTICIPANTS = {
    "scripted": ["site-1", "site-2"],
    "masked": ["site-1", "site-2", "site-3"],
    "edge": ["edge", "site-2", "site-4", "site-5"],
    "edge-rounds": ["edge", "site-2", "site-4", "site-5"],
}


def epsilon_of(releases):
    """Solves the analytic Gaussian mechanism's equation for epsilon (Balle and Wang, 2018, theorem 8) by bisection."""
    mu = math.sqrt(releases) / NOISE_MULTIPLIER

    def normal_cdf(x):
        return math.erfc(-x / math.sqrt(2)) / 2

    low, high = 0, 100
    for _ in range(100):
        epsilon = (low + high) / 2
        delta = normal_cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * normal_cdf(-mu / 2 - epsilon / mu)
        low, high = (epsilon, high) if delta > DELTA else (low, epsilon)
    return high


def noise_draws(deployment, site, job):
    """Sending a noised result again is free, so each different result in the site's audit log is one release."""
    return len({line["sha256"] for line in deployment.audited_results(site, job) if line.get("bytes")})


def says_needs_upgrade(text, site):
    return any(site in line and "needs an upgrade" in line for line in text.splitlines())


def assert_went_on(result, job):
    """The rounds from before the upgrade were kept rather than run again, and no attempt has failed since."""
    attempts = history(result)
    assert differences(job["download"]["history"], attempts[:PAUSED_AT]) == []
    assert [(each["sequence"], each["result"]) for each in attempts] == [(n + 1, "ok") for n in range(ROUNDS)]


class UpgradeChecks:
    """A subclass is collected by pytest, and needs three fixtures.

    `stored` is the folder that release 1 left, `deployment` a copy of it under this version with nothing started, and
    `release_1_site` a function from a site's name to a context in which that site still speaks as release 1.
    """

    @pytest.fixture
    def expected(self, stored):
        return json.loads((stored / "expected.json").read_text())

    def test_every_stored_job_lists_and_downloads_as_it_was(self, deployment, expected):
        deployment.start("server")
        listed = json.loads(deployment.admin("job", "list", "--json").stdout)
        assert {job["id"]: job["state"] for job in listed} == {job["id"]: job["state"] for job in expected.values()}
        for name, job in expected.items():
            assert differences(job["download"], snapshot(deployment.download(job["id"])), name) == []
            assert "round 1 of" in deployment.admin("job", "logs", job["id"]).stdout

    @pytest.mark.parametrize("name", PARTICIPANTS)
    def test_a_paused_job_ends_with_the_models_of_an_uninterrupted_run(self, deployment, expected, name):
        job = expected[name]
        deployment.start("server", *PARTICIPANTS[name])
        deployment.admin("job", "resume", job["id"])
        result = deployment.finish(job["id"])
        assert model_digests(result) == job["final_models"]
        assert_went_on(result, job)

    def test_a_job_that_nobody_paused_goes_on_by_itself(self, deployment, expected):
        job = expected["unpaused"]
        deployment.start("server", "site-2", "site-3")
        result = deployment.finish(job["id"])
        assert model_digests(result) == job["final_models"]
        assert_went_on(result, job)

    def test_a_boosted_job_predicts_as_an_uninterrupted_run(self, deployment, expected, stored):
        job, program, table = expected["boosted"], deployment.installation.program, stored / "new-patients.csv"
        deployment.start("server", "site-1", "site-2", "site-3")
        deployment.admin("job", "resume", job["id"])
        result = deployment.finish(job["id"])
        assert predictions(program, result, table) == pytest.approx(job["predictions"], abs=1e-6)
        assert predictions(program, stored / "result", table) == pytest.approx(job["predictions"], abs=1e-6)
        assert_went_on(result, job)

    def test_a_ledger_keeps_every_release_and_the_spending_adds_up(self, deployment, expected):
        job = expected["noised"]
        recorded = {site: deployment.audited_results(site, job["id"]) for site in ["site-1", "site-2"]}
        assert noise_draws(deployment, "site-1", job["id"]) == PAUSED_AT + 1
        deployment.start("server", "site-1", "site-2")
        deployment.admin("job", "resume", job["id"])
        result = deployment.finish(job["id"])
        assert_went_on(result, job)

        for site, lines in recorded.items():
            assert differences(lines, deployment.audited_results(site, job["id"])[: len(lines)]) == []
            releases = noise_draws(deployment, site, job["id"])
            # The release of site-1 in the open round may be sent again, or be drawn and charged once more.
            assert releases in ([ROUNDS, ROUNDS + 1] if site == "site-1" else [ROUNDS])
            spent = snapshot(result)["privacy"][site]
            assert spent["releases"] == releases
            assert spent["epsilon"] == pytest.approx(epsilon_of(releases), rel=1e-6)
            in_all = spent["datasets"]["private"]
            assert in_all["epsilon"] == pytest.approx(epsilon_of(EARLIER_ROUNDS + releases), rel=1e-6)
            assert in_all["budget"] == BUDGET

    def test_a_new_job_gets_only_what_release_1_left_of_a_budget(self, deployment, expected):
        allowed = max(releases for releases in range(1, 100) if epsilon_of(releases) <= BUDGET)
        deployment.start("server", "site-1", "site-2")
        rounds = f"server.controllers.0.rounds={allowed}"
        job = deployment.admin("job", "clone", expected["earlier"]["id"], "--set", rounds).stdout.strip()
        status = deployment.await_status(job, lambda status: status["state"] == "failed", "the budget runs out")
        assert "site-1" in status["reason"] and "budget" in status["reason"]
        assert noise_draws(deployment, "site-1", job) == allowed - EARLIER_ROUNDS - (PAUSED_AT + 1)

    @pytest.mark.parametrize("job_code_at_server", ["allow", "deny"])
    def test_a_job_with_an_old_plugin_is_paused_and_goes_on_as_a_clone(self, deployment, expected, job_code_at_server):
        job = expected["carried"]
        (deployment.kit("server") / "server.yml").write_text(f"policy: {{job_code: {job_code_at_server}}}\n")
        deployment.start("server", "site-1", "site-2")
        assert "cannot be resumed" in deployment.admin("job", "resume", job["id"], check=False).stderr
        status = deployment.await_status(job["id"], lambda status: status["state"] == "paused", "the job is paused")
        assert "steps.so" in status["reason"] and "job clone" in status["reason"]
        assert job["id"] in deployment.admin("job", "list").stdout
        assert model_digests(deployment.download(job["id"])) == job["download"]["models"]

        unchanged = deployment.admin("job", "clone", job["id"], "--from-round", "last", check=False)
        assert unchanged.returncode == 2 and "--replace plugins/steps.so=FILE" in unchanged.stderr

        rebuilt = f"plugins/steps.so={deployment.installation.plugins / 'steps.so'}"
        clone = deployment.admin("job", "clone", job["id"], "--from-round", "last", "--replace", rebuilt).stdout.strip()
        assert model_digests(deployment.finish(clone)) == job["final_models"]
        assert [line["round"] for line in deployment.audited_results("site-2", clone)] == [4, 5, 6]
        assert deployment.status(job["id"])["state"] != "failed"

    def test_a_job_waits_for_a_site_that_is_upgraded_late(self, deployment, expected, release_1_site):
        job = expected["late"]
        (deployment.kit("server") / "server.yml").write_text(f"site_timeout: {SITE_TIMEOUT}s\n")
        deployment.start("server", "site-1")

        def names_the_site(*command):
            return says_needs_upgrade(deployment.admin(*command).stdout, "site-2")

        with release_1_site("site-2"):
            wait_until(lambda: names_the_site("site", "list"), "`site list` says that site-2 needs an upgrade")
            deployment.admin("job", "resume", job["id"])
            deployment.await_status(job["id"], lambda _: names_the_site("job", "status", job["id"]), "it names site-2")
            # A site that was merely away would be lost after SITE_TIMEOUT, and fail the job WAIT_FOR_SITES later.
            end = time.monotonic() + SITE_TIMEOUT + 3 * WAIT_FOR_SITES
            deployment.await_status(job["id"], lambda _: time.monotonic() > end, "wait_for_sites has passed thrice")
            assert names_the_site("site", "list")
            assert names_the_site("job", "status", job["id"])

        deployment.start("site-2")
        result = deployment.finish(job["id"])
        assert model_digests(result) == job["final_models"]
        assert_went_on(result, job)
        assert not names_the_site("site", "list")
