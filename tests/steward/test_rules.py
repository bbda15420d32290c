"""A dataset's own rules, and `profile: clinical`."""

import json

import pytest
from federation import wait_until
from study import Study, analysis_job, boosting_job, linear_job, write_table

REGRESSION = analysis_job({"type": "glm", "formula": "y ~ a"})


@pytest.fixture
def study(program, tmp_path):
    with Study(program, tmp_path) as started:
        yield started


def with_rules(study, label="y", **rules):
    study.set_policy({"dataset_rules": {"d": rules}}, label=label)


@pytest.mark.parametrize("key, wrong, right", [("submitters", "project_admin", "le*"), ("orgs", "south", "north")])
def test_a_dataset_is_open_only_to_those_whom_it_names(study, key, wrong, right):
    with_rules(study, **{key: [wrong]})
    for job in [linear_job(), REGRESSION]:
        ended = study.complete(job)
        assert f"policy.dataset_rules.d.{key}" in ended.reason and not study.results(ended.id)
    with_rules(study, **{key: [right]})
    assert study.complete(linear_job()).state == "completed"


def test_a_retune_by_someone_whom_the_dataset_does_not_name_is_refused(study):
    with_rules(study, submitters=["lead"])
    job = study.submit(linear_job({"rounds": 100_000}))
    wait_until(lambda: study.status(job)["round"] >= 1)
    study.admin("job", "retune", job, "--set", "server.controllers.0.rounds=100001")
    wait_until(lambda: study.status(job)["state"] == "paused")
    assert 'not open to the admin "project_admin"' in study.status(job)["reason"]


def test_only_the_listed_kinds_of_result_are_made_from_a_dataset(study):
    with_rules(study, "sick", releases=["sum"])
    assert study.complete(REGRESSION).state == "completed"
    assert 'does not list "summary"' in study.complete(boosting_job()).reason
    with_rules(study, "sick", releases=["sum", "summary"])
    assert study.complete(boosting_job()).state == "completed"
    with_rules(study, releases=["sum"])
    refused = study.complete(linear_job())
    assert 'releases of site.yml does not list "update"' in refused.reason and not study.results(refused.id)

    with_rules(study, releases=["update"])
    assert study.complete(linear_job()).state == "completed"
    assert 'does not list "sum"' in study.complete(REGRESSION).reason
    scored = study.complete(linear_job({"evaluate": {"test": {}}}))
    assert 'does not list "evaluation"' in scored.reason
    assert all(line["task"] != "evaluate" for line in study.results(scored.id))


@pytest.mark.parametrize(
    "rules, cause",
    [
        ({"dd": {"orgs": ["north"]}}, 'there is no dataset "dd"'),
        ({"d": {"org": ["north"]}}, "orgs"),
        ({"d": {"releases": ["updates"]}}, 'did you mean "update"'),
    ],
)
def test_a_misspelt_rule_is_an_error(study, rules, cause):
    study.set_policy({"dataset_rules": rules})
    ran = study.run("site-1", "site", "check")
    assert ran.returncode == 2 and cause in ran.stderr


def test_the_profile_turns_the_safe_settings_on_and_each_can_be_overridden(study):
    study.set_policy({"profile": "clinical"})
    checked = study.admin("site", "check", who="site-1")
    assert "approval: manual" in checked and "in a sandbox" in checked
    write_table(study.table(), 9)
    study.set_policy({"profile": "clinical", "approval": "auto"})
    assert "fewer than 10" in study.complete(linear_job()).text()
    study.set_policy({"profile": "clinical", "approval": "auto", "min_count": 9})
    assert study.complete(linear_job()).state == "completed"


def test_provision_writes_the_profile_into_new_kits_alone(muster, tmp_path):
    project = {"name": "p", "servers": [{"name": "s", "hosts": ["127.0.0.1"]}], "admins": [{"name": "a"}]}
    for more in [{"sites": [{"name": "old"}]}, {"sites": [{"name": "old"}, {"name": "new"}], "profile": "clinical"}]:
        (tmp_path / "project.yml").write_text(json.dumps(project | more))
        muster("provision", "project.yml", "--out", "kits", cwd=tmp_path)
    for name, asks in [("old", False), ("new", True)]:
        assert (
            "approval: manual" in muster("site", "check", "--kit", tmp_path / "kits" / name, check=False).stdout
        ) == asks
