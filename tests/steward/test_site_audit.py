"""`muster site audit`, beside what the server has received."""

import csv
import hashlib
import json
import pathlib
import shutil
import subprocess

import pytest
from study import NOISE, Study, boosting_job, linear_job, shift_job

RELEASED = pathlib.Path(__file__).parents[1] / "released/1/upgrade/stored/kits/site-2/workspace/audit.jsonl"
TABLE = {
    "name": "table",
    "sites": {"min": 2},
    "server": {"controllers": [{"type": "describe", "columns": ["a"]}, {"type": "glm", "formula": "a ~ b"}]},
    "site": {"executors": [{"tasks": "analysis.*", "type": "analysis", "dataset": "d"}]},
}


@pytest.fixture(scope="module")
def busy(program, tmp_path_factory):
    """Two sites that have run a job of each kind."""
    with Study(program, tmp_path_factory.mktemp("busy"), sites=2) as study:
        jobs = {
            "training": linear_job({"rounds": 3}, sites=2),
            "masked": linear_job({"rounds": 2, "secure_aggregation": {"threshold": 2}}, sites=2),
            "boosting": boosting_job(sites=2),
            "study": TABLE,
        }
        yield study, {kind: study.complete(job) for kind, job in jobs.items()}


def audit(study, *flags, site="site-1"):
    return json.loads(study.run(site, "site", "audit", "--json", *flags).stdout)


@pytest.fixture
def copied(busy, tmp_path):
    """A copy of a site's log to spoil: its lines, and a function that audits files with other lines."""
    study, _ = busy

    def audit_of(files, *flags):
        folder = tmp_path / "workspace"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, lines in files.items():
            (folder / name).write_text("".join(lines))
        return audit(study, "--workspace", folder, *flags)

    return (study.workspace("site-1") / "audit.jsonl").read_text().splitlines(keepends=True), audit_of


@pytest.mark.parametrize("kind", ["training", "masked", "boosting", "study"])
def test_the_totals_are_what_the_server_has_received(busy, kind):
    study, ended = busy
    assert ended[kind].state == "completed", ended[kind].reason
    rounds = map(json.loads, (ended[kind].folder / "rounds.jsonl").read_text().splitlines())
    jobs = [audit(study, "--job", ended[kind].id, site=site)["jobs"] for site in study.sites]
    results = [total for (job,) in jobs for total in job["sent"] if "points" not in total["what"]]
    assert sum(total["bytes"] for total in results) == sum(one["bytes"]["up"] for one in rounds) > 0
    assert {(job["submitter"], job["org"]) for (job,) in jobs} == {("lead", "north")}
    assert {total["datasets"] for total in results if "secure" not in total["what"]} == {"d"}


def test_it_answers_in_sentences_and_as_csv(busy, tmp_path):
    study, ended = busy
    job = ended["training"].id
    shown = study.admin("site", "audit", "--job", job, "--csv", tmp_path / "out.csv", who="site-1")
    assert f'Job {job} ("study"), for lead of north, arrived at' in shown and "is unbroken" in shown
    assert [line.split()[2:5] for line in shown.splitlines() if "an update" in line] == [["d", "200", "3"]]
    with open(tmp_path / "out.csv") as file:
        updates = [row for row in csv.DictReader(file) if row["what"] == "an update"]
    assert [(row["round"], row["submitter"], row["sha256"]) for row in updates] == [
        (str(line["round"]), "lead", line["sha256"]) for line in study.results(job)
    ]
    assert "has no job" in study.run("site-1", "site", "audit", "--job", "0" * 12).stderr
    log = study.workspace("site-1") / "audit.jsonl"
    assert "would be lost" in study.run("site-1", "site", "audit", "--csv", log, "--overwrite").stderr


def test_a_name_stays_text_in_the_csv(copied, tmp_path):
    lines, audit_of = copied
    audit_of({"audit.jsonl": [line.replace('"study"', '"=1+1"') for line in lines]}, "--csv", tmp_path / "out.csv")
    with open(tmp_path / "out.csv") as file:
        assert {row["name"] for row in csv.DictReader(file)} == {"'=1+1", "table"}


def test_any_edit_or_gap_shows(copied):
    lines, audit_of = copied
    whole = audit_of({"audit.jsonl": lines})
    assert (whole["faults"], whole["records"]) == ([], len(lines))
    assert whole["seal"] == hashlib.sha256(lines[-1].rstrip("\n").encode()).hexdigest()
    assert audit_of({"audit.jsonl": lines}, "--seal", whole["seal"].upper()) == whole
    assert "give all of it" in audit_of({"audit.jsonl": lines}, "--seal", whole["seal"][:8])["error"]
    assert "cut short" in audit_of({"audit.jsonl": lines[:5], "audit.jsonl.bak": lines})["faults"][0]
    for at in [0, 1, len(lines) // 2, len(lines) - 1]:
        before, line, after = lines[:at], lines[at], lines[at + 1 :]
        for others in [[], [line, line], [line.replace('"who":"', '"who":"x')], [line[:40] + "\n"]]:
            spoilt = audit_of({"audit.jsonl": before + others + after}, "--seal", whole["seal"])
            assert spoilt["faults"] and "not whole" in spoilt["error"]
            # Only the end of the log needs a seal.
            assert not after or audit_of({"audit.jsonl": before + others + after})["faults"]


def test_the_chain_goes_on_through_renamed_files_and_copies_count_once(copied):
    lines, audit_of = copied
    whole = audit_of({"audit.jsonl": lines})
    files = {"audit.jsonl.1": lines[:5], "audit.jsonl.2": lines[5:9], "audit.jsonl": lines[9:]}
    assert audit_of(files) == whole
    assert audit_of({**files, "audit.jsonl.bak": lines[9:12]})["jobs"] == whole["jobs"]
    assert "first of audit.jsonl is not" in audit_of({**files, "audit.jsonl.2": lines[5:8]})["faults"][0]


def test_release_1s_log_opens_and_is_carried_on(program, tmp_path):
    old = [json.loads(line) for line in RELEASED.read_text().splitlines()]
    with Study(program, tmp_path) as study:
        log = study.workspace("site-1") / "audit.jsonl"
        log.write_text(RELEASED.read_text() + '{"format":1,"ti')
        study.complete(shift_job())
        log.rename(log.with_suffix(".jsonl.1"))
        study.complete(shift_job())
        found = audit(study)
    assert (found["faults"], found["unchained"], len(found["notes"])) == ([], len(old), 1)
    assert sum(total["bytes"] for job in found["jobs"][:-2] for total in job["sent"]) == sum(
        line.get("bytes", 0) for line in old
    )


def test_processes_that_write_at_once_keep_one_chain_and_a_budget_shows(program, tmp_path):
    with Study(program, tmp_path) as study:
        study.set_policy({"privacy_budget": {"d": {"epsilon": 50}}})
        ended = study.complete(linear_job(filters=[NOISE]))
        spent = study.results(ended.id)[0]["epsilon"]
        assert audit(study)["budgets"] == {"d": pytest.approx({"epsilon": 50, "spent": spent, "left": 50 - spent})}
        study.set_policy({})
        others = [f"{number:012x}" for number in range(20)]
        study.submit(shift_job({"rounds": 100_000}))
        for job in others:
            (study.workspace("site-1") / "jobs" / job).mkdir()
        kit = tmp_path / "kits/site-1"
        commands = [subprocess.Popen([program, "site", "leave", job, "--kit", kit]) for job in others]
        assert [command.wait() for command in commands] == [0] * 20
        found = audit(study)
    assert found["faults"] == [] and set(others) < {job["id"] for job in found["jobs"]}
