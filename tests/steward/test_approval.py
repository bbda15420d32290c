"""A site with `approval: manual` runs what its owner has approved, and nothing else."""

import datetime
import json
import signal

import numpy as np
import pytest
import rig as rigs
from federation import wait_until
from owners import MANUAL, Owners, slow_job
from study import NOISE, analysis_job, boosting_job, linear_job, script_job, shift_job

REASON = "no <b>consent</b> for this use"


@pytest.fixture
def pair(program, tmp_path):
    with Owners(program, tmp_path) as study:
        yield study


def test_a_job_waits_and_reads_nothing_until_it_is_approved_whoever_restarts(pair):
    table = pair.table("site-2")
    table.rename(table.with_suffix(".away"))
    job = pair.ask(linear_job(sites=2, filters=[{"tasks": "train", **NOISE}]))
    pair.await_reason(job, "site-2 has yet to approve it")
    shown = pair.admin("site", "jobs", who="site-2")
    for fact in ["waits for your decision", "lead of north", "a, b, y (the label)", "noise"]:
        assert fact in shown
    for party in ["server", "site-2"]:
        pair.restart(party)
        pair.await_reason(job, "site-2 has yet to approve it")
    assert pair.status(job)["state"] == "queued" and not (pair.workspace("site-2") / "jobs" / job).exists()

    # A decision needs neither party to be running.
    table.with_suffix(".away").rename(table)
    for party in ["server", "site-2"]:
        pair.processes[party].kill()
    pair.decide("approve", job, "--reason", "EB-17")
    for party in ["server", "site-2"]:
        pair.restart(party)
    ended = pair.finish(job)
    assert ended.state == "completed" and list(ended.summary["sites"]) == pair.sites
    records = [line for line in pair.audit("site-2") if line["action"] in ("request", "approve", "job")]
    assert [line["action"] for line in records[:3]] == ["request", "approve", "job"]
    assert records[1]["reason"] == "EB-17" and records[0]["digest"] == records[1]["digest"]
    assert "EB-17" in pair.admin("site", "audit", who="site-2")
    pair.await_state(job, "ended")


def test_a_rejection_fails_a_job_that_needs_the_site_and_says_why(pair):
    job = pair.ask(shift_job(sites=2))
    pair.processes["server"].kill()
    pair.decide("reject", job, "--reason", REASON)
    for party in ["server", "site-2"]:
        pair.restart(party)
    wait_until(lambda: pair.status(job)["state"] == "failed")
    assert f"site-2 will not run it: its owner has rejected it, and says: {REASON}" in pair.status(job)["reason"]
    assert pair.seen(job)["state"] == "rejected" and not pair.results(job, "site-2")


def test_a_job_that_waits_holds_up_no_other(pair):
    first = pair.ask(shift_job(sites=2))
    second = pair.ask(shift_job(sites=2))
    pair.decide("approve", second)
    assert pair.finish(second).state == "completed" and pair.status(first)["state"] == "queued"
    pair.admin("job", "abort", first)
    pair.await_state(first, "withdrawn")
    assert "does not wait" in pair.refusal("approve", first)


def test_a_job_starts_once_it_has_enough_sites_and_one_that_approves_later_joins(pair):
    job = pair.ask(slow_job(sites=1, rounds=1000))
    wait_until(lambda: pair.status(job)["round"] >= 2)
    pair.decide("reject", job, "--reason", REASON)
    pair.await_reason(job, REASON)
    assert not pair.results(job, "site-2")
    pair.decide("approve", job)
    wait_until(lambda: len(pair.results(job, "site-2")) >= 2)
    assert "muster site leave" in pair.refusal("reject", job)
    pair.admin("job", "abort", job)
    sites = pair.finish(job).summary["sites"]
    assert sites["site-1"]["first_round"] == 1 and sites["site-2"]["first_round"] > 2


def test_a_job_for_all_sites_waits_for_each_decision_and_goes_on_without_one_that_rejects(pair):
    everyone = shift_job()
    del everyone["sites"]
    job = pair.ask(everyone)
    pair.await_reason(job, "site-2 has yet to approve it")
    pair.processes["site-2"].kill()
    pair.restart("server")
    wait_until(lambda: "online" in pair.admin("site", "list"))
    pair.await_reason(job, "waiting for site-2")
    pair.decide("reject", job, "--reason", REASON)
    pair.restart("site-2")
    ended = pair.finish(job)
    assert ended.state == "completed" and list(ended.summary["sites"]) == ["site-1"] and REASON in ended.text()


def test_a_retune_that_releases_more_asks_again_and_a_harmless_one_does_not(pair):
    job = pair.ask(slow_job(rounds=12))
    first = pair.seen(job)["request"]["digest"]
    pair.decide("approve", job)
    pair.admin("job", "retune", job, "--set", "server.controllers.0.round_timeout=5m", who="lead")
    wait_until(lambda: pair.status(job)["round"] >= 2)
    pair.admin("job", "retune", job, "--set", "server.controllers.0.rounds=14", who="lead")
    pair.await_state(job)
    pair.await_reason(job, "site-2 has yet to approve it")
    assert "rounds=14 (a retune by lead)" in pair.admin("site", "jobs", who="site-2")
    wait_until(lambda: "waiting for site-2" in pair.status(job)["reason"])
    sent = len(pair.results(job, "site-2"))
    for party in ["site-2", "server"]:
        pair.restart(party)
        pair.await_reason(job, "site-2 has yet to approve it")
    assert "changed since you looked" in pair.refusal("approve", job, "--digest", first)
    assert len(pair.results(job, "site-2")) == sent < 12
    pair.decide("approve", job, "--digest", pair.seen(job)["request"]["digest"][:12])
    ended = pair.finish(job)
    assert ended.state == "completed", ended.reason
    np.testing.assert_allclose(ended.model()["t0"], 14)


def test_a_rejected_retune_pauses_the_job_and_taking_it_back_needs_no_approval(pair):
    job = pair.ask(slow_job())
    pair.decide("approve", job)
    wait_until(lambda: pair.status(job)["round"] >= 1)
    pair.admin("job", "retune", job, "--set", "server.controllers.0.rounds=50", who="lead")
    pair.await_state(job)
    pair.decide("reject", job, "--reason", REASON)
    wait_until(lambda: pair.status(job)["state"] == "paused")
    assert REASON in pair.status(job)["reason"]
    pair.admin("job", "retune", job, "--set", "server.controllers.0.rounds=8", who="lead")
    pair.await_state(job, "running")
    told = pair.admin("site", "audit", "--job", job, who="site-2")
    assert told.count("A retune changed it") == 2 and "has taken no part" not in told
    pair.admin("job", "resume", job, who="lead")
    ended = pair.finish(job)
    assert ended.state == "completed" and ended.summary["sites"]["site-2"]["last_round"] == 8


def test_an_approval_is_for_one_job_and_a_clone_asks_again(pair):
    job = pair.ask(shift_job(sites=2))
    pair.decide("approve", job)
    assert pair.finish(job).state == "completed"
    clone = pair.await_state(pair.admin("job", "clone", job, "--more-rounds", 1, who="lead"))
    assert pair.seen(clone)["request"]["continues"] == job and not pair.results(clone, "site-2")


def test_the_site_leaves_when_its_approval_ends(pair):
    job = pair.ask(slow_job(sites=1, rounds=1000))
    for wrong, cause in [("2020-01-31", "has passed"), ("31/01/2099", "year-month-day"), ("2099-02-30", "no day")]:
        assert cause in pair.refusal("approve", job, "--until", wrong)
    tomorrow = datetime.date.today() + datetime.timedelta(days=1)
    assert str(tomorrow) in pair.decide("approve", job, "--until", tomorrow)
    wait_until(lambda: pair.results(job, "site-2"))
    # The days pass.
    file = pair.workspace("site-2") / "requests" / job / "decisions.json"
    file.with_suffix(".new").write_text(file.read_text().replace(str(tomorrow), "2020-01-31"))
    file.with_suffix(".new").replace(file)
    pair.await_state(job, "left")
    wait_until(lambda: "approval ended on 2020-01-31" in json.dumps(pair.status(job)))
    assert pair.status(job)["state"] == "running"


def test_the_site_holds_a_job_back_even_if_the_server_hands_it_over(pair):
    """The server has heard that site-1 takes any job."""
    wait_until(lambda: pair.admin("site", "list").count("online") == 2)
    pair.processes["site-1"].send_signal(signal.SIGSTOP)
    job = pair.submit(shift_job() | {"sites": {"min": 1, "only": ["site-1"]}})
    wait_until(lambda: pair.status(job)["state"] == "running")
    pair.set_policy(MANUAL, "site-1")
    pair.processes["site-1"].send_signal(signal.SIGCONT)
    pair.owner = "site-1"
    pair.await_state(job)
    pair.await_reason(job, "site-1 has yet to approve it")
    assert not pair.results(job, "site-1")
    pair.decide("approve", job)
    assert pair.finish(job).state == "completed"


def test_the_owner_sees_code_which_does_not_run_and_an_approval_does_not_lift_the_policy(pair, tmp_path):
    text = f"open({str(tmp_path / 'ran')!r}, 'w')"
    job = pair.ask(script_job(sites=1) | {"sites": {"only": ["site-2"]}}, {"scripts/train.py": text})
    request = pair.seen(job)["request"]
    assert request["code"]["files"] == ["scripts/train.py"] and "any that its script" in request["columns"]
    assert (tmp_path / request["folder"] / "scripts/train.py").read_text() == text
    assert "policy.job_code" in pair.refusal("approve", job) and not (tmp_path / "ran").exists()
    pair.set_policy({**MANUAL, "job_code": [request["code"]["digest"]]}, "site-2")
    pair.decide("approve", job)
    wait_until((tmp_path / "ran").exists)


def test_a_signer_whom_the_site_does_not_take_is_refused_without_asking(pair):
    pair.set_policy({**MANUAL, "submitters": ["project_admin"]}, "site-2")
    pair.restart("site-2")
    assert "policy.submitters" in pair.complete(shift_job(sites=2)).reason


def test_the_owner_is_told_of_a_running_job_that_todays_settings_refuse_and_of_a_fault_in_them(pair):
    job = pair.ask(linear_job({"rounds": 100_000}, sites=2))
    pair.decide("approve", job)
    wait_until(lambda: pair.results(job, "site-2"))
    pair.set_policy({**MANUAL, "dataset_rules": {"d": {"orgs": ["south"]}}}, "site-2")
    assert "until `muster site leave`" in pair.admin("site", "jobs", who="site-2")
    pair.set_policy({**MANUAL, "dataset_rules": {"dd": {}}}, "site-2")
    assert "not known" in pair.admin("site", "jobs", who="site-2")
    assert 'there is no dataset "dd"' in pair.admin("site", "audit", who="site-2")


def test_boosting_and_an_analysis_show_their_columns(pair):
    pair.set_policy(MANUAL, "site-2", label="sick")
    assert pair.seen(pair.ask(boosting_job(["b"], sites=2)))["request"]["columns"] == "b, sick (the label)"
    fit = {"type": "glm", "formula": "sick ~ a", "family": "binomial"}
    request = pair.seen(pair.ask(analysis_job(fit, sites=2)))["request"]
    assert sorted(request["columns"].split(", ")) == ["a", "sick"] and request["datasets"] == ["d"]


def test_approval_passes_an_edge(rig):
    tiers = rig(sites=2, edge=True)
    tiers.configure("site-2", policy=MANUAL)
    tiers.start_all()
    job = tiers.submit(rigs.job(sites=2))
    wait_until(lambda: "site-2 has yet to approve it" in tiers.status(job)["reason"])
    wait_until(lambda: job in tiers.muster("site", "jobs", "--kit", tiers.kit("site-2")).stdout)
    tiers.muster("site", "approve", job, "--kit", tiers.kit("site-2"))
    wait_until(lambda: tiers.status(job)["state"] == "completed")
