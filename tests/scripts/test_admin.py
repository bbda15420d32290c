"""muster.admin, against real processes."""

import math
import signal

import numpy as np
import pytest
from federation import wait_until
from muster import admin
from rig import job as shifting

ROUNDS = "server.controllers.0.rounds"


@pytest.fixture
def federation(rig):
    return rig(sites=2).start_all()


@pytest.fixture
def session(federation):
    return admin.Session(federation.kit("project_admin"))


def test_a_job_is_submitted_followed_cloned_and_deleted(federation, session, tmp_path, monkeypatch):
    folder = federation.job_folder(shifting(sites=2)).rename(tmp_path / "--my job; ü")
    monkeypatch.chdir(tmp_path)
    name = 'no: "YAML" # 😀\n--wait'
    job = session.submit(folder.name, set={ROUNDS: np.int64(4), "name": name})
    assert [(attempt.round, attempt.result) for attempt in job.watch()] == [(number, "ok") for number in (1, 2, 3, 4)]
    result = job.wait()
    assert result.model()["t0"] == pytest.approx([0.6] * 4)
    assert (job.status().name, job.status().round, result.state) == (name, 4, "completed")
    assert any("round 4 of 4 is committed" in line for line in job.logs())
    assert job.download(tmp_path / "third", round=3).model()["t0"] == pytest.approx([0.45] * 4)

    longer = job.clone(more_rounds=2)
    assert longer.wait().model()["t0"] == pytest.approx([0.9] * 4)
    assert [one.id for one in session.jobs("completed")] == [job.id, longer.id]
    assert job.delete().id == job.id and [one.id for one in session.jobs(limit=5)] == [longer.id]
    temporary = result.folder
    del result
    assert not temporary.exists()


def test_a_running_job_is_steered(federation, session):
    job = session.submit(federation.job_folder(shifting(sites=2, rounds=5, delay=60_000)))
    pytest.raises(TimeoutError, job.wait, 0.2)
    wait_until(lambda: [entry.get("task") for entry in job.stats().values()] == ["train"] * 2)
    assert job.abort_task("other") == [] and job.abort_task("train")
    assert job.pause().state == "paused"
    assert job.retune({ROUNDS: 7}).rounds == 7
    assert job.resume().state in ("queued", "running")
    again = job.restart({ROUNDS: 2})
    pytest.raises(admin.JobFailed, job.wait).match("was aborted")
    assert again.abort().state == "aborted"
    pytest.raises(admin.MusterError, list, again.watch()).match("was aborted")


def test_participants_are_listed_and_switched(session):
    assert [(site.name, site.state) for site in session.sites()] == [("site-1", "online"), ("site-2", "online")]
    assert [(server.name, server.role, server.sites) for server in session.servers()] == [("server", "leader", 2)]
    assert (session.disable_site("site-1").state, session.enable_site("site-1").state) == ("disabled", "valid")
    assert session.revoke("site-2").state == "revoked"
    assert {one.name: one.state for one in session.certificates()}["site-2"] == "revoked"
    session.deliver_revocations(session.kit / "revocations.pem")


def test_an_error_has_the_commands_words_and_status(federation, session, tmp_path):
    folder = federation.job_folder(shifting())
    error = pytest.raises(admin.MusterError, session.submit, folder, set={"server.controllers.0.round": 2})
    assert error.match('did you mean "rounds"') and error.value.exit_status == 2
    pytest.raises(admin.MusterError, admin.Session(federation.kit("member")).submit, folder).match("member")
    pytest.raises(admin.MusterError, admin.Session(tmp_path / "absent").sites).match("absent")
    assert type(pytest.raises(admin.MusterError, session.job("nosuchid").wait).value) is admin.MusterError
    assert type(pytest.raises(admin.MusterError, admin.simulate, tmp_path, 2).value) is admin.MusterError


def test_histories_are_plain_records_that_keep_every_number(strategy):
    script = """
    def run_round(round):
        round.record("val", round.broadcast("evaluate", round.model))
        if round.number > 1:
            round.record("own", {"round": 0.1 + 0.2, "=auc": float("nan")})
            round.warn("look here")
    """
    with pytest.warns(admin.MusterWarning, match="look here"):
        result = strategy(script)
    assert result.history("val", by_site=True)[:2] == [
        {"round": 1, "site": "site-1", "loss": 1.5},
        {"round": 1, "site": "site-2", "loss": 2.5},
    ]
    first = result.history("own")[0]
    assert (first["round"], first["round_"], math.isnan(first["=auc"])) == (2, 0.1 + 0.2, True)
    pytest.raises(KeyError, result.history, "test").match("it has own, val")


def test_an_interrupt_ends_a_simulation_and_leaves_nothing(rig, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    folder = rig().job_folder(shifting(delay=60_000))
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(2)
    pytest.raises(KeyboardInterrupt, admin.simulate, folder, 1, tmp_path / "out")
    signal.signal(signal.SIGALRM, before)
    wait_until(lambda: not list((tmp_path / "tmp").iterdir()))
    assert admin.JobResult(tmp_path / "out").state == "aborted"
