"""A fault that passes does not end a job, and one that cannot is not waited for."""

import contextlib
import json
import os
import resource
import signal
import socket
import time

import pytest
from federation import wait_until
from rig import children_of, job
from tables import classifier_job, patients, write_csv


def test_restarts_in_the_middle_of_a_masked_round_are_no_failed_rounds(rig):
    federation = rig(3).start_all()
    spec = job(3, rounds=1, controller={"secure_aggregation": {"threshold": 2}, "quorum": "all"})
    quiet = federation.model(federation.submit(spec))
    spec["site"]["executors"][2]["delay"] = "1s"
    name = federation.submit(spec)
    # Each time, site-1 has sent its keys and site-3 is yet to, since it has lost its result in a restart too.
    for _ in range(4):
        federation.until(name, lambda status: list(status["tasks"]) == ["site-3"] and "train" in status["reason"])
        federation.stop("site-1")
        wait_until(lambda: list(federation.status(name)["tasks"]) == ["site-1"])
        federation.stop("site-3")
        federation.start("site-1"), federation.start("site-3")
        wait_until(lambda: "site-3" in federation.status(name)["tasks"])
    assert [attempt["result"] for attempt in federation.attempts(name)] == ["ok"]
    assert federation.model(name) == quiet


def test_a_kit_that_is_started_twice_for_a_moment_costs_only_time(rig):
    federation = rig().start_all()
    spec = job(rounds=20, delay=30, values=100, compression={"results": {"type": "sparsify", "keep": 0.5}})
    quiet = federation.model(federation.submit(spec))
    name = federation.submit(spec)
    federation.at_round(name, 2)
    federation.processes["first"] = federation.processes.pop("site-1")
    federation.start("site-1", "--workspace", federation.folder / "other")
    assert "after 1 of the 3 failures in a row that would end the job: site-1" in federation.says(name, "trying again")
    federation.stop("site-1", signal.SIGTERM)
    assert federation.model(name) == quiet


def test_the_wait_triples_and_a_simulation_does_not_wait(rig):
    federation = rig().start_all()
    spec = job(controller={"retry_delay": "200ms", "max_failed_rounds": 4})
    spec["site"]["task_result_filters"] = [{"type": "exclude", "tensors": "absent"}]
    name = federation.submit(spec)
    federation.until(name, lambda status: status["state"] == "failed")
    federation.admin("job", "download", name, "--out", federation.folder / "out")
    ends = [json.loads(line)["ended_s"] for line in (federation.folder / "out/rounds.jsonl").read_text().splitlines()]
    assert all(after - before >= wait for before, after, wait in zip(ends, ends[1:], [0.2, 0.6, 1.8], strict=False))
    del spec["server"]["controllers"][0]["retry_delay"]
    ran = federation.muster(
        "simulate", federation.job_folder(spec), "--sites", 1, "--out", "sim", check=False, cwd=federation.folder
    )
    assert "4 failures in a row" in ran.stderr and "trying again" not in ran.stderr


@pytest.mark.parametrize("lacks", ["entry", "file", "sense"])
def test_a_site_without_the_dataset_is_left_out_before_round_1_and_bad_data_fail_at_once(rig, lacks):
    federation = rig(2)
    for site in federation.sites:
        write_csv(federation.kit(site) / "train.csv", **patients(30))
        federation.configure(site, datasets={"d": {"format": "csv", "label": "sick", "train": "train.csv"}})
    file = federation.kit("site-2") / "train.csv"
    if lacks == "entry":
        federation.configure("site-2")
    file.unlink() if lacks == "file" else file.write_text("a,b,sick\n1,two,no\n")
    spec = classifier_job({"max_failed_rounds": 3, "retry_delay": "1h"} if lacks == "sense" else {}, sites={"min": 1})
    name = federation.start_all().submit(spec)
    if lacks == "sense":
        assert "site-2 failed" in federation.until(name, lambda status: status["state"] == "failed")["reason"]
        return
    assert [list(attempt["sites"]) for attempt in federation.attempts(name)] == [["site-1"]] * 3
    (warning,) = federation.status(name)["warnings"]
    assert warning.startswith("site-2 refused the job") and '"d"' in warning and str(file) not in warning


def test_the_agent_replaces_a_worker_that_was_stopped(rig):
    federation = rig()
    federation.configure("site-1", abort_grace="1s")
    name = federation.start_all().submit(job(rounds=20, delay=30))
    federation.at_round(name, 1)
    os.kill(children_of(federation.processes["site-1"])[0], signal.SIGSTOP)
    assert [attempt["result"] for attempt in federation.attempts(name)] == ["ok"] * 20


def test_a_job_goes_on_without_a_disabled_site_and_its_clone_keeps_to_its_sites(rig):
    federation = rig(3).start_all()
    name = federation.submit({**job(3, rounds=20, delay=30, controller={"max_failed_rounds": 1}), "sites": {"min": 2}})
    federation.at_round(name, 2)
    federation.admin("site", "disable", "site-3")
    assert list(federation.attempts(name)[-1]["sites"]) == ["site-1", "site-2"]
    federation.admin("site", "enable", "site-3")
    federation.start_all()
    clone = federation.admin("job", "clone", name, "--from-round", "last", "--set", "server.controllers.0.rounds=30")
    assert list(federation.attempts(clone)[-1]["sites"]) == ["site-1", "site-2"]
    assert "keeps to the sites of its origin" in federation.status(clone)["absent"]["site-3"]
    needy = federation.submit(job(3, rounds=20, delay=30))
    federation.at_round(needy, 1)
    federation.admin("site", "disable", "site-3")
    federation.says(needy, "site-3 (disabled")
    federation.admin("site", "enable", "site-3")
    assert len(federation.attempts(needy)[-1]["sites"]) == 3


def test_a_server_that_is_out_of_descriptors_says_so_and_its_job_goes_on(rig):
    federation = rig().start_all()
    name = federation.submit(job(rounds=30, delay=30, values=100_000))
    federation.at_round(name, 1)
    server = federation.processes["server"].pid
    resource.prlimit(server, resource.RLIMIT_NOFILE, (64, resource.prlimit(server, resource.RLIMIT_NOFILE)[1]))
    with contextlib.ExitStack() as stack:
        for _ in range(70):
            stack.enter_context(socket.create_connection(("127.0.0.1", federation.ports["server"])))
        wait_until(lambda: "cannot accept a connection: Too many open files" in federation.log("server"))
        time.sleep(0.5)
    assert [attempt["result"] for attempt in federation.attempts(name)] == ["ok"] * 30


def test_a_site_notices_a_dead_link_before_it_is_lost_and_stays_listed_when_it_is_off(rig):
    federation = rig(2)
    link = federation.link(["site-1"])
    federation.start_all().stop("site-2")
    link.go_dead()
    wait_until(lambda: federation.log("site-1").count("connected to server") == 2)
    assert "site-1 is lost" not in federation.log("server")
    federation.stop("server")
    federation.start("server")
    assert federation.site_states()["site-2"] == "lost"
