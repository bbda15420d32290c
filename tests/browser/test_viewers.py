"""The dashboard in a browser, TensorBoard's reader, Prometheus's parser, a terminal and a shell, on real jobs."""

import http.client
import io
import json
import os
import pathlib
import pty
import re
import subprocess
import sys
import urllib.parse
import urllib.request
import zipfile

import nbclient
import nbformat
import pytest
from federation import Federation, wait_until
from prometheus_client.parser import text_string_to_metric_families
from selenium.webdriver.common.keys import Keys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

MARKUP = "<script>document.title=1</script>"
SCRIPT = f"""
import time
import muster.client as flare
from muster.client.tracking import SummaryWriter

flare.init()
number = int(flare.get_site_name()[-1])
while task := flare.receive():
    if flare.is_train():
        if task.current_round == 1 and number == 1 and not __import__("os").path.exists("failed"):
            open("failed", "w").close()
            raise ValueError({MARKUP!r})
        time.sleep(0.1 * number)
        SummaryWriter().add_scalar("rate", number / 4, task.current_round)
    task.metrics = {{"loss": number / (task.current_round + 1)}}
    flare.send(task)
"""


@pytest.fixture
def federation(program, tmp_path):
    site = {"python": sys.executable, "policy": {"job_code": "allow", "share_errors": "full"}, "log_format": "json"}
    server = {"site_timeout": "2s", "metrics_listen": 0, "log_format": "json"}
    with Federation(program, tmp_path, {"site-1": site, "site-2": site}, server) as started:
        yield started


@pytest.fixture
def submit(federation, tmp_path):
    def run(rounds, *flags):
        (tmp_path / "job").mkdir()
        (tmp_path / "job/train.py").write_text(SCRIPT)
        job = {
            "name": MARKUP,
            "sites": {"min": 2},
            "model": {"type": "zeros", "values": 4},
            "server": {"controllers": [{"type": "fedavg", "rounds": rounds, "evaluate": {"test": {}}}]},
            "site": {"executors": [{"tasks": ["train", "evaluate"], "type": "python", "script": "train.py"}]},
        }
        (tmp_path / "job/job.yml").write_text(json.dumps(job))
        return federation.admin("job", "submit", tmp_path / "job", *flags)

    return run


def test_the_page_follows_and_controls_a_running_job(federation, submit, dashboard, browser, tmp_path):
    job = submit(10_000)
    browser.driver.get(dashboard("project_admin"))
    browser.shows("table", MARKUP)
    browser.shows('[data-site="site-2"]', "online")
    browser.driver.execute_script("window.loaded = true")
    browser.press("table a")
    before = wait_until(browser.points)
    wait_until(lambda: browser.points() > before)
    browser.shows('[aria-label="Failed attempts"]', f"ValueError: {MARKUP}")
    browser.shows("h1", MARKUP)
    assert browser.driver.execute_script("return window.loaded && document.scripts.length") == 1
    browser.press('[data-key="splits loss"]', Keys.HOME)
    browser.shows(".tip", "Round 1test (averaged)1.5")
    browser.press('[data-key="durations"]', Keys.HOME)
    browser.shows("#lanes", "Round 1: slowest site first")

    browser.press("#pause")
    browser.shows("h1 .badge", "paused")
    assert federation.status(job)["state"] == "paused"
    browser.press("#resume")
    before = browser.points()
    wait_until(lambda: browser.points() > before)
    browser.press("#download")
    wait_until((tmp_path / f"{job}.zip").exists)
    assert f"{job}/model.safetensors" in zipfile.ZipFile(tmp_path / f"{job}.zip").namelist()

    federation.processes["site-2"].kill()
    browser.shows("#phase", "site-2 (lost)")
    browser.press('[data-key="back"]')
    browser.shows('[data-site="site-2"]', "lost")
    browser.press("table a")
    browser.press("#abort")
    browser.press("#keep")
    assert federation.status(job)["state"] == "running"
    browser.press("#abort")
    browser.press("#confirm")
    browser.shows("h1 .badge", "aborted")

    federation.admin("job", "download", job, "--out", tmp_path / "result")
    browser.driver.get(dashboard("folder", "--result", tmp_path / "result"))
    browser.press("#show-rounds")
    wait_until(lambda: browser.points() == federation.status(job)["round"])
    assert browser.driver.get_log("browser") == []


def test_a_result_folder_from_a_later_release_is_refused(muster, tmp_path):
    (tmp_path / "summary.json").write_text('{"format": 2}')
    assert "upgrade Muster" in muster("dashboard", "--result", tmp_path, check=False).stderr


def test_a_member_cannot_abort_even_with_the_button_forced(federation, submit, dashboard, browser):
    job = submit(10_000)
    browser.driver.get(f"{dashboard('member')}#/job/{job}")
    browser.shows("h1 .badge", "running")
    assert browser.read("#abort", "disabled")
    browser.read("#abort", "removeAttribute('disabled')")
    browser.press("#abort")
    browser.press("#confirm")
    browser.shows("#refusal", "whose role is member, may not")
    assert federation.status(job)["state"] == "running"


def test_the_dashboard_answers_only_its_own_page(submit, dashboard):
    job, url = submit(10_000), urllib.parse.urlsplit(dashboard("project_admin"))

    def ask(path, method="GET", **headers):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request(method, path, headers=headers)
        return connection.getresponse()

    assert ask(url.path, Origin=f"http://{url.netloc}").status == 200
    assert "default-src 'self'" in ask(url.path).headers["Content-Security-Policy"]
    for path in ["/", "/api/overview", f"/{'0' * 32}/", url.path[:-2] + "/"]:
        assert ask(path).status == 403
    assert ask(url.path, Host=f"other.test:{url.port}").status == 403
    assert ask(f"{url.path}api/abort?id={job}", "POST", Origin="http://127.0.0.1:1").status == 403
    assert ask(f"{url.path}api/abort?id={job}").status == 405
    assert ask(f"{url.path}../kit.yml").status == 404
    assert ask(f"{url.path}api/download?id=..").status == 400
    assert zipfile.ZipFile(io.BytesIO(ask(f"{url.path}api/download?id={job}").read())).testzip() is None


def scalars(folder, tag):
    return [(event.step, event.value) for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def test_tensorboard_and_prometheus_read_what_rounds_jsonl_holds(federation, submit, tmp_path):
    job, out = submit(5), tmp_path / "result"
    wait_until(lambda: federation.status(job)["round"] >= 1)
    federation.admin("job", "download", job, "--out", out)
    early = (out / "tensorboard/server/events.out.tfevents.muster").read_bytes()
    federation.admin("job", "wait", job)
    federation.admin("job", "download", job, "--out", out)
    assert (out / "tensorboard/server/events.out.tfevents.muster").read_bytes().startswith(early)
    attempts = [json.loads(line) for line in (out / "rounds.jsonl").read_text().splitlines()]
    rounds = [one for one in attempts if one["result"] == "ok"]
    for run, part in [("server", lambda one: one), ("sites/site-2", lambda one: one["sites"]["site-2"])]:
        expected = [(one["round"], pytest.approx(part(one)["metrics"]["test"]["loss"])) for one in rounds]
        assert scalars(out / "tensorboard" / run, "test/loss") == expected
    assert scalars(out / "tensorboard/reported/site-2", "rate")[0] == (0, 0.5)

    lines = [json.loads(line) for name in ["server", "site-1"] for line in federation.log(name).splitlines()]
    assert any(line["level"] == "warning" and MARKUP in line["message"] for line in lines)
    address = re.search(r"/health on (127\.0\.0\.1:\d+)", federation.log("server"))[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(f"http://{address}/health").read() == b"ok\n"
    refused = [federation.program, "job", "delete", job, "--kit", tmp_path / "kits/member"]
    assert subprocess.run(refused, capture_output=True).returncode == 1
    families = text_string_to_metric_families(direct.open(f"http://{address}/metrics").read().decode())
    values = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert values["muster_round_attempts_total", "ok"] == 5
    assert values["muster_round_attempts_total", "failed"] == 1
    seconds = sum(one["duration_ms"] for one in attempts) / 1000
    assert values["muster_round_duration_seconds_sum",] == pytest.approx(seconds, abs=1e-3)
    assert values["muster_tensor_bytes_total", "up"] == sum(one["bytes"]["up"] for one in attempts)
    assert values["muster_sites", "online"] == 2
    assert values["muster_jobs", "completed"] == 1
    assert values["muster_refusals_total", "job/delete", "refused"] == 1


def test_watch_shows_each_site_on_a_terminal_and_plain_lines_in_a_pipe(federation, submit):
    job = submit(10)
    ours, theirs = pty.openpty()
    command = [federation.program, "job", "watch", job, "--kit", federation.folder / "kits/member"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs) as watch:
        screen = ""
        while "round 10/10" not in screen:
            screen += os.read(ours, 65536).decode()
    assert watch.returncode == 0
    assert re.search(r"round \d+ of 10, about \d+s left\s+test loss [\d.]+ \(averaged\)", screen)
    assert re.search(r"site-2 +\[ +\] +0%  train", screen)
    piped = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(piped.stdout.splitlines()) == 11
    assert "\033" not in piped.stdout + piped.stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("se", ["server"]), ("job ab", ["abort", "abort-task"]), ("job submit . --w", ["--wait"]), ("simulate ''", [])],
)
def test_bash_completes_commands_and_flags(program, typed, offered):
    words = f'COMP_WORDS=("$0" {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))'
    script = f'source <("$0" completion bash); {words}; _muster; echo "${{COMPREPLY[@]}}"'
    assert subprocess.check_output(["bash", "-c", script, program], text=True).split() == offered


def test_the_notebook_simulates_sweeps_and_plots(muster, program, tmp_path, monkeypatch):
    muster("job", "new", tmp_path / "job", "--from", "python-strategy")
    monkeypatch.setenv("PYTHONPATH", str(pathlib.Path(program).resolve().parents[1] / "share/muster/python"))
    monkeypatch.delenv("MUSTER", raising=False)
    notebook = nbformat.read(tmp_path / "job/sweep.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(losses.to_json(orient='values'))"))
    settings = {"resources": {"metadata": {"path": tmp_path / "job"}}, "timeout": 120}
    outputs = [
        one for cell in nbclient.NotebookClient(notebook, **settings).execute().cells for one in cell.get("outputs", [])
    ]
    assert sum("image/png" in one.get("data", {}) for one in outputs) == 2
    losses = json.loads(outputs[-1]["text"])
    assert len(losses) == 10 and losses[2][0] > losses[2][1] > losses[2][2]
