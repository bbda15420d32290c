"""Every transfer goes on where it was cut, and no file travels twice."""

import base64
import os
import signal
import socket
import subprocess

import numpy as np
import pytest
from federation import wait_until
from rig import job
from safetensors.numpy import load_file

# `./dev soak` gives 200.
SIZE = int(os.environ.get("MUSTER_TRANSFER_MB", "20")) * 1_000_000


def traffic(link, work):
    before = link.bytes
    work()
    return link.bytes - before


@pytest.mark.parametrize("edge", [False, True])
def test_a_link_that_is_cut_every_3_mb_carries_at_most_a_tenth_more(rig, edge):
    blob = os.urandom(SIZE)

    def carried(cut_after):
        federation = rig(edge=edge)
        links = [federation.link(["project_admin", "edge" if edge else "site-1"], cut_after=cut_after)]
        if edge:
            links.append(federation.link(["site-1"], "edge", cut_after=cut_after))
        spec = job(rounds=1, values=SIZE // 4, include="base.bin")
        name = federation.start_all().submit(spec, {"base.bin": blob})
        model, site = federation.model(name), federation.workspace("site-1")
        wait_until((site / "results" / name).exists)
        assert (site / "results" / name / "model.safetensors").read_bytes() == model
        assert (site / "jobs" / name / "job/base.bin").read_bytes() == blob
        assert [line["action"] for line in federation.audit("server")].count("job/submit") == 1
        return sum(link.bytes for link in links), links[0].cuts

    (sound, _), (cut, cuts) = carried(None), carried(3_000_000)
    print(f"{cuts} cuts, and {cut / sound - 1:.1%} more bytes")
    assert cuts >= 6 * (SIZE // 3_000_000) and cut < 1.1 * sound


@pytest.mark.parametrize("edge", [False, True])
def test_a_file_travels_once_through_retunes_restarts_and_jobs(rig, edge):
    federation = rig(2 if edge else 1, edge=edge)
    link = federation.link(["edge" if edge else "site-1"])
    spec, files = (
        job(len(federation.sites), rounds=10_000, delay=20, include="base.bin"),
        {"base.bin": os.urandom(5_000_000)},
    )
    name = federation.start_all().submit(spec, files)
    federation.at_round(name, 1)
    federation.admin("job", "retune", name, "--set", "server.controllers.0.rounds=9999")
    wait_until(lambda: "has been retuned" in federation.log("site-1"))
    for party in federation.names[1:]:
        federation.stop(party)
    federation.start_all().at_round(name, federation.status(name)["round"] + 3)
    federation.admin("job", "abort", name)
    federation.at_round(federation.submit(spec, files), 1)
    assert 5_000_000 < link.bytes < 6_000_000


def test_a_damaged_file_in_the_cache_is_fetched_again(rig):
    federation = rig().start_all()
    spec, files = job(include="base.bin"), {"base.bin": os.urandom(100_000)}
    federation.result(federation.submit(spec, files))
    (cached,) = [
        file for file in (federation.workspace("site-1") / "cache").iterdir() if file.stat().st_size == 100_000
    ]
    cached.write_bytes(bytes(60_000))
    name = federation.submit(spec, files)
    federation.result(name)
    assert (federation.workspace("site-1") / "jobs" / name / "job/base.bin").read_bytes() == files["base.bin"]


def test_a_download_that_was_killed_goes_on_and_one_that_is_up_to_date_fetches_no_model(rig):
    federation = rig()
    link = federation.link(["lead"])
    name = federation.start_all().submit(job(rounds=1, values=25_000_000), who="lead")
    model, out = federation.model(name), federation.folder / "out"
    command = [federation.program, "job", "download", name, "--out", out, "--kit", federation.kit("lead")]
    with subprocess.Popen(command) as download:
        while link.bytes < 50_000_000:
            assert download.poll() is None
        download.send_signal(signal.SIGKILL)
    assert traffic(link, lambda: subprocess.run(command, check=True)) < 70_000_000
    assert (out / "model.safetensors").read_bytes() == model and list(out.rglob(".*")) == []
    assert traffic(link, lambda: subprocess.run(command, check=True)) < 100_000


def test_a_proxys_password_can_have_an_at_sign(rig):
    federation = rig()
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.settimeout(20)
        address = f"http://ada:p@ss/w#rd@127.0.0.1:{proxy.getsockname()[1]}"
        command = [federation.program, "job", "list", "--kit", federation.kit("member")]
        with subprocess.Popen(command, env={"HTTPS_PROXY": address}), proxy.accept()[0] as client:
            assert base64.b64encode(b"ada:p@ss/w#rd") in client.recv(4096)


def test_a_connection_changes_its_key_and_loses_nothing(rig):
    federation = rig().start_all()
    # Each way, a connection carries more than one key's share.
    name = federation.submit(job(rounds=4, values=10_000_000))
    assert np.allclose(load_file(federation.result(name) / "model.safetensors")["t0"], 0.4)
    assert "will keep trying" not in federation.log("site-1").split("starting job")[1]
