"""How ./dev gets micromamba on a machine that has no conda of any kind, against a stand-in for its release."""

import hashlib
import pathlib
import platform
import shutil
import subprocess

import pytest

ROOT = pathlib.Path(__file__).parents[2]
ASSET = "micromamba-linux-" + {"x86_64": "64"}.get(platform.machine(), platform.machine())
FAKE = b'#!/bin/sh\nwhile [ "$1" != --prefix ]; do shift; done\nmkdir -p "$2" && echo "$4" >> "$2/made"\n'


@pytest.fixture
def make_environment(stand_in, tmp_path):
    folder, address = stand_in
    (folder / ASSET).write_bytes(FAKE)
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ["bash", "chmod", "curl", "flock", "head", "mkdir", "mv", "rm", "sha256sum", "touch", "uname"]:
        (tools / name).symlink_to(shutil.which(name))

    def make(checksum):
        (folder / f"{ASSET}.sha256").write_text(checksum + "\n")
        script = "set -euo pipefail; source tools/environment.sh; environment build environment.yml"
        environment = {"PATH": str(tools), "HOME": str(tmp_path / "a home"), "MUSTER_MICROMAMBA_URL": address}
        return subprocess.run(
            ["bash", "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=60
        )

    return make


def test_it_makes_the_environment_once_in_the_users_cache(make_environment, tmp_path):
    runs = [make_environment(hashlib.sha256(FAKE).hexdigest()) for _ in range(2)]
    prefix = pathlib.Path(runs[0].stdout.strip())
    assert prefix.is_relative_to(tmp_path / "a home/.cache/muster"), runs[0].stderr
    assert runs[1].stdout == runs[0].stdout
    assert (prefix / "made").read_text() == "environment.yml\n"


def test_it_refuses_a_download_with_another_checksum(make_environment, tmp_path):
    ran = make_environment("0" * 64)
    assert ran.returncode != 0
    assert "but its release says 0000" in ran.stderr
    assert not list((tmp_path / "a home/.cache/muster/bin").iterdir())
