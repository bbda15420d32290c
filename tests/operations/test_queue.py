"""The queue is fair and outlasts a restart, lists come in pages, and certificates end without harm."""

import json
import pathlib
import re
import subprocess
import sys
import time
import urllib.request

import pytest
from federation import free_port, wait_until
from rig import job


def test_no_deadline_runs_while_a_job_waits_its_turn_and_turns_outlast_a_restart(rig):
    federation = rig().start_all()
    first = federation.submit(job(rounds=30, delay=30, controller={"round_timeout": "2s", "max_failed_rounds": 1}))
    federation.at_round(first, 1)
    federation.admin("job", "pause", first)
    second = federation.submit(job(rounds=80, delay=50, controller={"round_timeout": "5s", "max_failed_rounds": 1}))
    federation.at_round(second, 1)
    federation.admin("job", "resume", first)
    federation.at_round(second, 50)
    federation.stop("server")
    federation.start("server")
    status = federation.status(first)
    assert (status["state"], status["reason"]) == (
        "queued",
        "waiting for site-1; busy with other jobs (max_jobs): site-1",
    )
    assert federation.attempts(second)[-1]["ended_s"] < federation.attempts(first)[-1]["ended_s"]


def test_sites_are_held_for_the_oldest_job_that_can_run(rig):
    federation = rig(2).start_all()
    blocker = federation.submit(job(only=[1], delay=60_000))
    absent = federation.submit(job(only=[2, 3]))
    # A job that waits for a site which is away holds nobody up.
    federation.result(federation.submit(job(only=[2])))
    both = federation.submit(job(2))
    later = [federation.submit(job(only=[1 + number % 2], rounds=1, delay=50)) for number in range(30)]
    assert "held for an earlier job: site-2" in federation.status(later[1])["reason"]
    federation.admin("job", "abort", blocker)
    ended = federation.attempts(both)[-1]["ended_s"]
    assert all(federation.attempts(name)[0]["ended_s"] > ended for name in later)
    assert federation.status(absent)["state"] == "queued"


def test_the_list_has_short_rows_filters_and_pages(rig):
    federation = rig().start_all()
    done = federation.submit({**job(), "name": "first"})
    federation.result(done)
    running = federation.submit(job(delay=60_000))
    folder = federation.job_folder(job(only=[9]))
    queued = [federation.admin("job", "submit", folder) for _ in range(105)]

    def listed(*flags):
        return [row["id"] for row in json.loads(federation.admin("job", "list", "--json", *flags))]

    assert listed() == [running, *queued[5:]] and "--all lists every job" in federation.run("job", "list").stderr
    assert listed("--all") == [done, running, *queued]
    assert listed("--before", queued[5]) == [done, running, *queued[:5]]
    assert listed("--limit", 2) == queued[-2:]
    assert listed("--state", "completed", "--state", "running") == [done, running] and listed("--name", "f*") == [done]
    assert "metrics" not in json.loads(federation.admin("job", "list", "--json"))[0]


def renew(federation, name, *flags):
    request, certificate = federation.folder / "request.pem", federation.folder / f"{next(federation.numbers)}.pem"
    federation.admin("cert", "request", "--out", request, who=name)
    federation.muster("cert", "sign", request, "--ca", federation.kit("ca"), "--out", certificate, *flags)
    return certificate


def test_a_job_that_was_accepted_outlasts_its_signers_certificate_but_not_its_revocation(rig):
    federation = rig()
    federation.start("server")
    federation.admin("cert", "install", renew(federation, "lead", "--valid-for", "3s"), who="lead")
    name = federation.submit(job(), who="lead")
    federation.admin("job", "retune", name, "--set", "server.controllers.0.rounds=2", who="lead")
    barred = federation.submit(job(only=[9]), who="lead")
    wait_until(lambda: "expired" in federation.run("job", "list", who="lead").stderr)
    assert len(federation.start_all().attempts(name)) == 2
    federation.admin("cert", "revoke", "lead")
    assert "revoked" in federation.until(barred, lambda status: status["state"] == "paused")["reason"]


def openssl(*arguments):
    subprocess.run(
        [pathlib.Path(sys.executable).with_name("openssl"), *map(str, arguments)], check=True, capture_output=True
    )


def test_a_certificate_that_has_yet_to_begin_is_not_installed(rig):
    federation = rig()
    authority, made = federation.kit("ca"), renew(federation, "server")
    start = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + 2 * 86400))
    early = federation.folder / "early.pem"
    openssl(
        "x509",
        "-in",
        made,
        "-CA",
        authority / "ca.pem",
        "-CAkey",
        authority / "ca-key.pem",
        "-not_before",
        start,
        "-days",
        9,
        "-out",
        early,
    )
    ran = federation.run("cert", "install", early, who="server")
    assert ran.returncode == 2 and f"valid only from {start[:4]}-{start[4:6]}-{start[6:8]}" in ran.stderr
    federation.start("server")


def test_an_authority_near_its_end_is_warned_of_and_signs_nothing_past_it(rig):
    federation = rig()
    authority = federation.kit("ca")
    openssl(
        "x509", "-in", authority / "ca.pem", "-key", authority / "ca-key.pem", "-days", 10, "-out", authority / "ca.pem"
    )
    (federation.kit("server") / "ca.pem").write_bytes((authority / "ca.pem").read_bytes())
    with pytest.raises(AssertionError, match="the authority ends on"):
        renew(federation, "lead")
    renew(federation, "lead", "--valid-for", "5d")
    federation.start("server")
    wait_until(lambda: "the project's authority ends on" in federation.log("server"))


def ask(address):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read().decode()


def test_the_dashboard_gives_a_long_history_in_pages(rig):
    federation = rig()
    out = federation.folder / "out"
    federation.muster("simulate", federation.job_folder(job(rounds=1)), "--sites", 1, "--out", out)
    (out / "rounds.jsonl").write_text((out / "rounds.jsonl").read_text() * 20_000)
    with subprocess.Popen(
        [federation.program, "dashboard", "--result", out], stdout=subprocess.PIPE, text=True
    ) as page:
        federation.processes["dashboard"], address, sizes = page, page.stdout.readline().strip(), []
        try:
            while attempts := json.loads(ask(f"{address}api/job?id=0&seen={sum(sizes)}"))["attempts"]:
                sizes.append(len(attempts))
        finally:
            page.terminate()
    assert sum(sizes) == 20_000 and max(sizes) < 10_000


def test_the_server_has_each_metric_that_an_alert_uses(rig):
    federation, port = rig(), free_port()
    federation.configure("server", metrics_listen=port)
    federation.admin("cert", "install", renew(federation, "site-1", "--valid-for", "2d"), who="site-1")
    federation.start_all()
    values = dict(line.split() for line in ask(f"http://127.0.0.1:{port}/metrics").splitlines() if line[0] != "#")
    rules = (pathlib.Path(__file__).parents[2] / "deploy/prometheus/alerts.yml").read_text()
    assert set(re.findall(r"muster_\w+", rules)) <= {name.split("{")[0] for name in values}
    assert int(values["muster_certificate_end_seconds"]) == pytest.approx(time.time() + 2 * 86400, abs=600)
    federation.workspace("server").rename(federation.folder / "away")
    assert "muster_in_trouble 1" in ask(f"http://127.0.0.1:{port}/metrics")
    with pytest.raises(urllib.error.HTTPError, match="503"):
        ask(f"http://127.0.0.1:{port}/health")
