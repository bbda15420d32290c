"""What a site's officer is told of a job, before it runs and in the audit log."""

import subprocess

import pytest
from study import NOISE, Study, boosting_job, linear_job

BUDGET = {"privacy_budget": {"d": {"epsilon": 1000}}}


@pytest.fixture
def study(program, tmp_path):
    with Study(program, tmp_path) as running:
        yield running


def check(study, job):
    return study.run("lead", "job", "check", study.job_folder(job), "--site", study.folder / "kits/site-1/site.yml")


def test_both_checks_say_the_same_of_what_would_leave(study):
    study.set_policy({**BUDGET, "min_count": 8, "task_result_filters": [NOISE]})
    site_yml = study.folder / "kits/site-1/site.yml"
    folder = study.job_folder(linear_job({"evaluate": {"test": {}}}))
    by_submitter = study.admin("job", "check", folder, "--site", site_yml)
    by_site = study.admin("site", "check", "--job", folder, who="site-1")
    sentences = by_submitter[by_submitter.index("What would leave site-1:") :]
    assert by_site.endswith(sentences)
    for part in [
        "the dataset d",
        "gaussian_dp (the site's own)",
        "budget of d",
        "histograms of scores stay",
        "fewer than 8 rows",
    ]:
        assert part in sentences
    refused = study.run("lead", "job", "check", study.job_folder(boosting_job()), "--site", site_yml)
    assert refused.returncode == 1 and "site-1 would refuse the job" in refused.stderr


def test_the_check_says_that_boosting_shows_single_values(study):
    said = check(study, boosting_job()).stdout
    assert "shows single values of each column" in said and "A sum can be of a single row" in said


def test_the_check_holds_the_whole_job_against_the_budget(study):
    # Ten releases at this deviation spend 3.618592, and one spends 1.
    job = linear_job({"rounds": 10}, filters=[{**NOISE, "noise_multiplier": 3.730632}])
    study.set_policy({"privacy_budget": {"d": {"epsilon": 3}}})
    said = check(study, job).stdout
    assert "epsilon 3.619 in all" in said and "would leave the job before its end" in said
    study.set_policy({"privacy_budget": {"d": {"epsilon": 4}}})
    assert "would leave the job" not in check(study, job).stdout
    study.set_policy({"privacy_budget": {"d": {"epsilon": 0.9}}})
    assert "exceeded by a single update" in check(study, job).stderr
