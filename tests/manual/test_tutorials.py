"""Runs each tutorial as it is printed.

A `sh` block is typed into one shell. A block whose first line is a comment with a path is saved under that path. Each
line of a `text` block, but for "...", must be a line of what the commands before it have printed.
"""

import os
import pathlib
import re
import shlex
import subprocess
import sys

import pytest

TUTORIALS = sorted((pathlib.Path(__file__).parents[2] / "docs/tutorials").glob("*.md"))
NEXT_BLOCK = "-- the next block --"
# A network and a list of processes of its own leave the tutorial's port free, and let nothing outlive the test.
ALONE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
LOOPBACK_UP = "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"


def follow(page, folder):
    script, expected = ["set -e", shlex.join([sys.executable, "-c", LOOPBACK_UP])], []
    for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", page, re.M | re.S):
        if kind == "sh":
            script += [f"echo {shlex.quote(NEXT_BLOCK)}", text]
            expected.append([])
        elif kind == "text":
            expected[-1] += [line.split() for line in text.splitlines() if line != "..."]
        else:
            script.append(f"printf %s {shlex.quote(text)} >{re.match(r'# (\S+)\n', text)[1]}")
    programs = [pathlib.Path(os.environ["MUSTER"]).parent, pathlib.Path(os.environ["MUSTER_TEST_PYTHON"]).parent]
    ran = subprocess.run(
        [*ALONE, "bash", "-c", "\n".join(script)],
        cwd=folder,
        env=os.environ | {"PATH": ":".join(map(str, [*programs, os.environ["PATH"]]))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert ran.returncode == 0, ran.stdout[-5000:]
    for lines, printed in zip(expected, ran.stdout.split(NEXT_BLOCK)[1:], strict=True):
        assert [line for line in lines if line not in map(str.split, printed.splitlines())] == [], printed
    return ran.stdout


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_runs_as_it_is_printed_and_ends_in_its_result(page, tmp_path):
    printed = follow(page.read_text(), tmp_path)
    if page.stem == "pytorch":
        accuracy = {name: int(percent) for name, percent in re.findall(r"^(averaged|momentum): (\d+)%", printed, re.M)}
        assert accuracy["momentum"] >= accuracy["averaged"] + 2
    else:
        assert "Odds ratio" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("page", ["```sh\nmuster job nwe\ntrue\n```", "```sh\necho one\n```\n\n```text\ntwo\n```"])
def test_a_command_that_fails_or_prints_something_else_is_noticed(page, tmp_path):
    with pytest.raises(AssertionError):
        follow(page, tmp_path)
