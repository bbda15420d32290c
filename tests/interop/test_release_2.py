"""What users stored with release 2 opens whole, and its strategy, its site's script and its plugin still run."""

import json
import pathlib
import re
import shutil
import sys

import pytest

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "upgrade"))

from deployment import Deployment, run, wait_until  # noqa: E402
from installation import install  # noqa: E402
from postgres import Postgres  # noqa: E402
from release_2 import INPUTS, MARKS, PAUSED_JOBS, REVOKED, SITES, at_site, jobs_at, sweep, views_of  # noqa: E402
from results import differences, model_digests, predictions, snapshot  # noqa: E402

STORED = INPUTS / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text())
JOBS = EXPECTED["jobs"]


@pytest.fixture(scope="session")
def installation(program, tmp_path_factory):
    return install(program, tmp_path_factory.mktemp("installation"), INPUTS)


@pytest.fixture
def deployment(installation, tmp_path):
    with Deployment(shutil.copytree(STORED, tmp_path / "stored"), installation) as deployment:
        yield deployment


def check_that_each_job_is_as_it_was(deployment):
    for name, job in JOBS.items():
        assert deployment.status(job["id"])["state"] == job["state"], name
        assert differences(job["download"], snapshot(deployment.download(job["id"]))) == [], name


def go_on(deployment, name):
    """Resumes a paused job, and returns its result folder."""
    deployment.admin("job", "resume", JOBS[name]["id"])
    return deployment.finish(JOBS[name]["id"])


def test_the_readme_finds_a_file_for_each_format_that_release_2_stored():
    rows = re.findall(r"^\| [^`\[].* \| (`.*`) \|$", (INPUTS / "README.md").read_text(), re.MULTILINE)
    assert len(rows) == 22
    for pattern in re.findall(r"`(.*?)`", " ".join(rows)):
        assert any(STORED.glob(pattern)), pattern


def test_paused_jobs_end_with_the_models_of_uninterrupted_runs(deployment):
    deployment.start("server", "edge", *SITES)
    check_that_each_job_is_as_it_was(deployment)
    assert "the server crashed with" in deployment.status(EXPECTED["crashed"])["reason"]
    results = {name: go_on(deployment, name) for name in PAUSED_JOBS}

    # Noise differs from run to run, so the private job is held to its cost.
    for name in set(PAUSED_JOBS) - {"private"}:
        assert model_digests(results[name]) == JOBS[name]["final_models"], name
    assert (results["strategy"] / "seen.txt").read_text() == "".join(f"{number} 360\n" for number in range(1, 7))
    for site in SITES:
        before, now = (
            views["audit"]["budgets"]["private"]["spent"]
            for views in [EXPECTED["sites"][site], views_of(deployment, site)]
        )
        assert 3 < before < now < 8


def test_a_sites_decisions_and_its_audit_are_kept(deployment):
    for site, views in EXPECTED["sites"].items():
        deployment.install_plugin(site, deployment.installation)
        assert differences(views, views_of(deployment, site)) == [], site
        at_site(deployment, site, "audit", "--seal", views["audit"]["seal"])
    assert EXPECTED["sites"]["site-3"]["jobs"][JOBS["left"]["id"]] == "left"

    deployment.start("server", "edge", *SITES)
    left = JOBS["left"]["id"]
    sent = deployment.audited_results("site-3", left)
    go_on(deployment, "left")
    assert deployment.audited_results("site-3", left) == sent and jobs_at(deployment, "site-3")[left] == "left"
    assert not (deployment.kit("site-1") / "workspace/results" / JOBS["finished plain"]["id"]).exists()


def test_the_authority_keeps_its_members_and_a_revoked_site_stays_out(deployment, program):
    certificates = {file: file.read_text() for file in deployment.folder.glob("kits/*/cert.pem")}
    listed = json.loads(run(program, "cert", "list", "--ca", deployment.kit("ca"), "--json").stdout)
    assert {one["name"] for one in listed} == {"server", "edge", "admin", REVOKED, *SITES}
    deployment.start("server")
    deployment.launch(REVOKED)
    wait_until(lambda: "revoked" in deployment.log(REVOKED), "the revoked site is refused")
    project = (INPUTS / "project.yml").read_text()
    for port, site in [("8443", "site-1"), ("8444", "site-3")]:
        project = project.replace(port, re.search(r"port: (\d+)", (deployment.kit(site) / "kit.yml").read_text())[1])
    (deployment.folder / "project.yml").write_text(project)
    run(program, "provision", deployment.folder / "project.yml", "--out", deployment.folder / "kits")
    assert {file: file.read_text() for file in certificates} == certificates


def test_a_backup_is_restored(deployment, program):
    shutil.rmtree(deployment.kit("server") / "workspace")
    run(program, "server", "restore", deployment.folder / "backup.db", "--kit", deployment.kit("server"))
    deployment.start("server", "edge", *SITES)
    check_that_each_job_is_as_it_was(deployment)
    assert model_digests(go_on(deployment, "strategy")) == JOBS["strategy"]["final_models"]


def test_a_clusters_database_opens(deployment, tmp_path):
    shutil.rmtree(deployment.kit("server") / "workspace")
    (tmp_path / "postgres").mkdir()
    with Postgres(tmp_path / "postgres") as postgres:
        database, folder = postgres.create_database(), deployment.folder / "cluster"
        run(postgres.programs / "psql", postgres.url(database), "-v", "ON_ERROR_STOP=1", "-f", folder / "database.sql")
        deployment.store = postgres.store(database, folder)
        deployment.start("server", "edge", *SITES)
        check_that_each_job_is_as_it_was(deployment)
        assert model_digests(go_on(deployment, "boosted")) == JOBS["boosted"]["final_models"]


@pytest.mark.parametrize("name", EXPECTED["predictions"])
def test_a_result_folder_predicts_as_it_did(program, name):
    now = predictions(program, STORED / "results" / name, STORED / "new-patients.csv", MARKS)
    assert now == pytest.approx(EXPECTED["predictions"][name], abs=1e-6)


def test_a_sites_copy_of_a_result_predicts_with_that_sites_marks_for_missing_cells(program, tmp_path):
    (table := tmp_path / "patients.csv").write_text("age,sex,dose\n70,M,-99\n70,M,\n70,M,0.25\n")
    result = STORED / "kits/site-1/workspace/results" / JOBS["finished private"]["id"]
    marked, empty, low = predictions(program, result, table)
    assert marked == empty != low


@pytest.mark.parametrize(("name", "words"), [("study", "Odds ratio"), ("boosted", "AUC"), ("private", "ε =")])
def test_a_result_folder_gives_its_report(program, tmp_path, name, words):
    run(program, "report", STORED / "results" / name, "--out", tmp_path / "report.html")
    assert words in (tmp_path / "report.html").read_text()


def test_a_sweep_goes_on_with_the_run_that_it_lacks(program, tmp_path):
    swept = shutil.copytree(STORED / "swept", tmp_path / "swept")
    (done,) = swept.glob("runs/*/1/summary.json")
    stored = done.read_text()
    sweep(program, swept)
    assert done.read_text() == stored and len(list(swept.glob("runs/*/1/summary.json"))) == 2
