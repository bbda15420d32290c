"""Only what was meant leaves, and only those who were meant get in."""

import json
import os
import shlex
import shutil
import ssl
import stat
import subprocess

import pytest
from federation import wait_until
from study import Study, linear_job, shift_job
from tables import classifier_job, patients

IDLE = "import muster.client as flare\nflare.init()\nwhile task := flare.receive():\n    flare.send(task)\n"


@pytest.fixture
def study(program, tmp_path):
    with Study(program, tmp_path, sites=2) as running:
        yield running


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def files_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def test_sites_receive_what_the_job_names_or_includes_and_nothing_else(study):
    script = {
        "tasks": "train",
        "type": "python",
        "script": "main.py",
        "args": ["--config=conf/a.yml", "b.txt"],
        "dataset": "d",
    }
    job = linear_job(sites=2, include=["extra/*.txt", "deep/**/*.cfg", "whole/"])
    job["site"]["executors"] = [script]
    folder = study.job_folder(job)
    carried = [
        "conf/a.yml",
        "b.txt",
        "scripts/more/util.py",
        "extra/c.txt",
        "deep/e.cfg",
        "deep/x/y/f.cfg",
        "whole/g/h",
    ]
    private = [
        "patients.csv",
        "d/rows.csv",
        "conf/b.yml",
        "extra/sub/d.txt",
        "deep/x/rows.csv",
        "scripts/.env",
        "train",
    ]
    write(folder, {"main.py": IDLE, **dict.fromkeys(carried, "fine"), **dict.fromkeys(private, "Mrs Smith")})
    shutil.copytree(study.folder / "kits", folder / "kits", ignore=shutil.ignore_patterns("workspace"))
    (folder / "data").symlink_to(study.folder)
    for site in study.sites:
        study.set_policy({"job_code": "allow"}, site)

    checked = study.run("lead", "job", "check", folder)
    submitted = study.run("lead", "job", "submit", folder)
    for name in ["kits/", "patients.csv", "d/", "conf/b.yml", "extra/sub/"]:
        assert name in checked.stdout and name in submitted.stderr
    first = study.finish(submitted.stdout.strip())
    clone = study.go_on(first.id, {"server.controllers.0.rounds": 2})
    assert first.state == clone.state == "completed"
    for site in study.sites:
        for ended in (first, clone):
            assert files_in(study.workspace(site) / "jobs" / ended.id / "job") == {
                "job.yml",
                "zeros.safetensors",
                "main.py",
                *carried,
            }
        everything = b"".join(file.read_bytes() for file in study.workspace(site).rglob("*") if file.is_file())
        assert b"PRIVATE KEY" not in everything and b"Mrs Smith" not in everything


def test_a_kit_or_a_private_key_is_refused_however_the_job_would_carry_it(study):
    pem = (study.folder / "kits/ca/ca-key.pem").read_text()
    der = ssl.PEM_cert_to_DER_cert(pem.replace("PRIVATE KEY", "CERTIFICATE"))
    for path, contents, more in [
        ("scripts/notes.txt", pem.encode(), {}),
        ("scripts/windows.pem", pem.replace("\n", "\r\n").encode(), {}),
        ("account.json", json.dumps({"private_key": pem}).encode(), {"include": "*.json"}),
        ("plugins/key.bin", der, {}),
    ]:
        folder = study.job_folder(shift_job(**more))
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(contents)
        for command in ("check", "submit"):
            assert f"{path} holds a private key" in study.run("lead", "job", command, folder).stderr
    folder = study.job_folder(shift_job(include="kit"))
    shutil.copytree(study.folder / "kits/member", folder / "kit", ignore=shutil.ignore_patterns("key.pem"))
    assert "kit/kit.yml belongs to a kit" in study.run("lead", "job", "submit", folder).stderr
    mention = study.job_folder(shift_job(), {"scripts/a.py": 'FIRST_LINE = "-----BEGIN PRIVATE KEY-----"\n'})
    assert study.run("lead", "job", "check", mention).returncode == 0
    assert "fits no file" in study.run("lead", "job", "check", study.job_folder(shift_job(include="a.txt"))).stderr


def test_with_several_admins_each_needs_a_role(muster, tmp_path):
    def provision(admins):
        project = {"name": "p", "servers": [{"name": "server", "hosts": ["127.0.0.1"]}], "admins": admins}
        (tmp_path / "project.yml").write_text(json.dumps(project))
        return muster("provision", tmp_path / "project.yml", "--out", tmp_path / "kits", check=False)

    assert provision([{"name": "ada"}]).returncode == 0
    refused = provision([{"name": "ada", "role": "project_admin"}, {"name": "bob"}])
    assert refused.returncode == 2 and "bob has none" in refused.stderr and not (tmp_path / "kits/bob").exists()


def test_whoever_is_taken_out_of_the_project_or_demoted_loses_access(study, muster):
    file = study.folder / "project.yml"
    before = file.read_text()
    project = json.loads(before)
    project["sites"].pop()
    project["admins"] = [project["admins"][0], {**project["admins"][1], "role": "member"}]
    file.write_text(json.dumps(project))
    (study.folder / "kits/lead").rename(study.folder / "kits/.old-lead")
    said = muster("provision", file, "--out", study.folder / "kits").stderr
    assert "lead, member, site-2" in said
    (command,) = [line for line in said.splitlines() if "cert deliver" in line]
    muster(*shlex.split(command)[1:])
    for kit in ["member", ".old-lead"]:
        assert "revoked" in study.run(kit, "job", "list").stderr
    assert study.run("lead", "job", "list").returncode == 0
    assert "revoked" in study.run("site-2", "site", "check").stdout
    again = muster("provision", file, "--out", study.folder / "kits").stderr
    assert "Revoked" not in again and command in again
    file.write_text(before)
    assert (
        "was revoked when site-2 was taken out"
        in muster("provision", file, "--out", study.folder / "kits", check=False).stderr
    )


def test_a_revoked_admins_jobs_are_paused_and_another_admin_can_go_on_with_them(study):
    slow = shift_job({"rounds": 100_000}, [{"tasks": "train", "type": "shift", "delay": "20ms"}], sites=2)
    running, queued = study.submit(slow), study.submit(shift_job(sites=2))
    wait_until(lambda: study.status(running)["round"] > 0)
    study.admin("cert", "revoke", "lead")
    wait_until(lambda: study.status(running)["state"] != "running")
    for job in (running, queued):
        assert study.status(job)["state"] == "paused" and "lead was revoked" in study.status(job)["reason"]
        assert "cannot be resumed" in study.run("project_admin", "job", "resume", job).stderr
    rounds = f"server.controllers.0.rounds={study.status(running)['round'] + 1}"
    assert (
        study.finish(study.admin("job", "clone", running, "--from-round", "last", "--set", rounds)).state == "completed"
    )


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")] if folder.is_dir() else [folder]
    return [str(path) for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_workspaces_downloads_predictions_and_split_data_are_private(study, bench, muster):
    previous = os.umask(0o022)
    try:
        workspace = study.folder / "old-workspace"
        workspace.mkdir(0o755)
        study.processes["site-1"].terminate()
        study.processes["site-1"].wait()
        study.start("site-1", "site", "start", "--kit", study.folder / "kits/site-1", "--workspace", workspace)
        result = study.complete(linear_job(sites=2)).folder
        muster("predict", result, "--input", study.table(), "--out", study.folder / "predictions.csv")
        site = bench.site("all", train=patients(40))
        muster("data", "split", site / "site.yml", "--dataset", "d", "--sites", 2, "--out", study.folder / "split")
        simulated = bench.simulate(classifier_job()).folder
        muster("job", "new", study.folder / "new", "--from", "hello")
    finally:
        os.umask(previous)
    for path in [workspace, result, simulated, study.folder / "predictions.csv", study.folder / "split"]:
        assert open_to_others(path) == []
    assert open_to_others(study.folder / "new/job.yml")
    shared = study.folder / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    assert "shared by all users" in study.run("site-2", "site", "start", "--workspace", shared).stderr
    assert stat.S_IMODE(shared.stat().st_mode) == 0o1777


def test_a_folder_that_an_officer_has_fetched_is_checked_without_loading_its_code(study, muster):
    folder = study.folder / "line"
    muster("job", "new", folder, "--from", "custom-executor")
    job = study.admin("job", "submit", folder)
    study.admin("site", "inspect", job, "--out", study.folder / "to-read", who="site-1")

    def loads_plugin(*arguments):
        ran = subprocess.run(
            [study.program, *arguments], env={**os.environ, "LD_DEBUG": "files"}, capture_output=True, text=True
        )
        return f"file={arguments[2]}/plugins/" in ran.stderr

    assert loads_plugin("job", "check", folder)
    study.set_policy({"job_code": "allow"})
    for flags in [[], ["--site", study.folder / "kits/site-1/site.yml"]]:
        assert not loads_plugin("job", "check", study.folder / "to-read", *flags)
    assert "none of that code was loaded" in muster("job", "check", study.folder / "to-read").stdout
    refused = muster("simulate", study.folder / "to-read", "--sites", 1, "--out", study.folder / "out", check=False)
    assert refused.returncode == 2 and ".inspected" in refused.stderr
