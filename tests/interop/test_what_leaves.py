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


@pytest.mark.parametrize(
    ("policy", "advice"),
    [
        ({"privacy_budget": {"d": 0}}, "{retina: {epsilon: 8}}"),
        ({"privacy_budget": {"epsilon": 8}}, "a dataset's name"),
        ({"require_secure_aggregation": 3}, "{threshold: 3}"),
        ({"require_secure_aggregation": {"peers": []}}, "leave the key out"),
    ],
)
def test_a_slip_in_the_policy_gets_an_example(study, policy, advice):
    study.set_policy(policy)
    assert advice in check(study, linear_job()).stderr


def test_a_check_whose_reader_has_gone_still_exits_with_a_status(study):
    study.set_policy({}, label="absent")
    command = [study.program, "site", "check", "--kit", study.folder / "kits/site-1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, restore_signals=False) as process:
        process.stdout.close()
    assert process.returncode == 141


def test_the_audit_log_tells_a_masked_update_from_a_plain_one_and_a_small_site_is_named(program, tmp_path):
    with Study(program, tmp_path, sites=2) as study:
        job = linear_job({"secure_aggregation": {"threshold": 2}}, sites=2)
        update, *steps = study.results(study.complete(job).id)
        assert (update["release"], update["masked"]) == ("an update", True)
        assert {(step["release"], step.get("samples")) for step in steps} == {("a step of secure aggregation", None)}
        study.set_policy({"min_count": 1000}, "site-2")
        assert "site-2 sits the task out" in study.complete(job).reason
