"""A site's owner takes the site out of a job."""

import json
import signal

import numpy as np
import pytest
from federation import wait_until
from owners import slow_job
from study import Study, shift_job

REASON = "the ethics board's approval has <b>ended</b>"


@pytest.fixture
def trio(program, tmp_path):
    with Study(program, tmp_path, sites=3) as study:
        yield study


def under_way(study, job):
    job = study.submit(job)
    wait_until(lambda: study.status(job)["round"] >= 2)
    return job


def leave(study, job):
    study.admin("site", "leave", job, "--reason", REASON, who="site-3")
    return len(study.results(job, "site-3"))


@pytest.mark.parametrize("masks", [{}, {"secure_aggregation": {"threshold": 2}}])
def test_the_others_finish_and_the_result_says_when_each_took_part(trio, masks):
    job = under_way(trio, slow_job(**masks))
    sent = leave(trio, job)
    ended = trio.finish(job)
    assert ended.state == "completed", ended.reason
    for tensor in ended.model().values():
        np.testing.assert_allclose(tensor, 8, rtol=1e-5)
    sites = ended.summary["sites"]
    assert 2 <= sites["site-3"]["last_round"] < sites["site-1"]["last_round"] == 8
    assert f"site-3 left the job: its owner says: {REASON}" in sites["site-3"]["left_because"]
    assert len(trio.results(job, "site-3")) == sent
    (own,) = json.loads(trio.admin("site", "audit", "--job", job, "--json", who="site-3"))["jobs"]
    assert REASON in own["ended_because"]
    assert "already" in trio.run("site-3", "site", "leave", job).stderr
    # It takes other jobs as before.
    assert len(trio.complete(shift_job(sites=3)).summary["sites"]) == 3


def test_it_needs_no_server_and_holds_over_restarts(trio):
    job = under_way(trio, slow_job())
    trio.processes["server"].send_signal(signal.SIGSTOP)
    sent = leave(trio, job)
    wait_until(lambda: REASON in trio.log("site-3"))
    trio.processes["site-3"].kill()
    trio.restart("server")
    trio.restart("site-3")
    ended = trio.finish(job)
    assert ended.state == "completed" and REASON in ended.summary["sites"]["site-3"]["left_because"]
    assert len(trio.results(job, "site-3")) == sent


def test_no_result_leaves_even_if_the_agent_hangs(trio):
    job = under_way(trio, slow_job())
    trio.processes["site-3"].send_signal(signal.SIGSTOP)
    sent = leave(trio, job)
    ended = trio.finish(job)
    assert ended.state == "completed" and REASON in ended.summary["sites"]["site-3"]["left_because"]
    assert len(trio.results(job, "site-3")) == sent


def test_a_job_that_needs_the_site_ends_with_the_reason_and_a_clone_does_not_bring_it_back(trio):
    job = under_way(trio, slow_job(sites=3))
    leave(trio, job)
    ended = trio.finish(job)
    assert ended.state == "failed" and REASON in ended.reason
    again = trio.go_on(job, {})
    assert again.state == "failed" and REASON in again.reason and not trio.results(again.id, "site-3")


def test_a_clone_that_is_running_is_left_with_its_origin(trio):
    origin = trio.complete(slow_job(rounds=1)).id
    clone = trio.admin("job", "clone", origin, "--more-rounds", 7, who="lead")
    wait_until(lambda: trio.status(clone)["round"] >= 3)
    assert f"has left job {clone}" in trio.admin("site", "leave", origin, who="site-3")
    sent = len(trio.results(clone, "site-3"))
    assert trio.finish(clone).state == "completed" and len(trio.results(clone, "site-3")) == sent
    shown = trio.admin("site", "audit", "--job", clone, who="site-3")
    assert f"from the model of job {origin}" in shown and "has taken no part since 2" in shown


def test_a_wrong_id_or_kit_is_refused(trio):
    job = trio.complete(shift_job(sites=3)).id
    assert "there is no job" in trio.run("site-3", "site", "leave", "../" + job).stderr
    assert "a site's" in trio.run("lead", "site", "leave", job).stderr
    assert "at most 500" in trio.run("site-3", "site", "leave", job, "--reason", "x" * 501).stderr
