"""What the tests of scripts share."""

import contextlib
import os
import pathlib
import signal
import subprocess
import sys
import textwrap

from federation import Federation, wait_until
from rig import children_of

SITE = {"python": sys.executable, "policy": {"job_code": "allow"}}
FRAMEWORKS = {"python": os.environ.get("MUSTER_FRAMEWORKS_PYTHON", sys.executable)}
START = "import muster.client as flare\nflare.init()\n"


def script(body):
    return START + textwrap.dedent(body)


def loop(body, before=""):
    """`body` runs for each `task`, and knows the number of its `site`."""
    head = script(before) + "\nsite = int(flare.get_site_name()[5:])\nwhile task := flare.receive():\n"
    return head + textwrap.indent(textwrap.dedent(body), "    ")


def running(pid):
    with contextlib.suppress(OSError):
        return ") Z " not in pathlib.Path(f"/proc/{pid}/stat").read_text()
    return False


def in_frameworks(code, *arguments):
    command = [FRAMEWORKS["python"], "-c", textwrap.dedent(code), *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def model_after_troubles(program, folder, job, sites):
    """Pauses the job, and kills a worker, a site and the server, each in another round. Returns the model's bytes.

    The job needs five rounds, and its script must wait in each while the file "hold-ROUND" is in $HOLD.
    """
    folder.mkdir()
    for number in range(1, 5):
        (folder / f"hold-{number}").touch()
    with Federation(program, folder, sites) as federation:
        wait_until(lambda: federation.admin("site", "list").count("online") == len(sites))
        name = federation.admin("job", "submit", job, f"--set=site.executors.0.env={{HOLD: {folder}}}")

        def pause():
            federation.admin("job", "pause", name)
            wait_until(lambda: all(f"job {name} has ended here" in federation.log(site) for site in sites))
            federation.admin("job", "resume", name)

        troubles = [
            pause,
            lambda: os.kill(children_of(federation.processes["site-1"])[0], signal.SIGKILL),
            lambda: federation.restart(list(sites)[-1]),
            lambda: federation.restart("server"),
        ]
        for number, trouble in enumerate(troubles, 1):
            wait_until(lambda number=number: all(f"holding round {number}" in federation.log(site) for site in sites))
            trouble()
            (folder / f"hold-{number}").unlink()
        wait_until(lambda: federation.status(name)["state"] not in ("running", "queued"))
        assert federation.status(name)["state"] == "completed", federation.status(name)["reason"]
        federation.admin("job", "download", name, "--out", folder / "out")
    return (folder / "out/model.safetensors").read_bytes()


HOLD = """
def hold():
    import os, time
    number = flare.receive().current_round
    if flare.is_train() and os.path.exists(file := f"{os.environ.get('HOLD')}/hold-{number}"):
        print("holding round", number)
        while os.path.exists(file):
            time.sleep(0.02)
"""
