"""A lead's job.yml, on an honest server, against each part of a site's policy."""

import json
import shutil

import numpy as np
import pytest
from federation import wait_until
from safetensors.numpy import save_file
from study import (
    EVALUATOR,
    FIRST_ID,
    NOISE,
    TRAINER,
    Study,
    boosting_job,
    linear_job,
    script_job,
    shift_job,
    write_table,
)

BUDGET = {"privacy_budget": {"d": {"epsilon": 1000}}}
LOCAL_WEIGHTS = {"type": "exclude", "tensors": ["0.weight"], "tasks": "train"}
SPARSE = {"results": {"type": "sparsify", "keep": 0.5}}
TWO_ROUNDS = {"server.controllers.0.rounds": 2}
MASKED = {"secure_aggregation": {"threshold": 3}}


@pytest.fixture
def study(program, tmp_path):
    with Study(program, tmp_path) as running:
        yield running


@pytest.fixture
def four(program, tmp_path):
    with Study(program, tmp_path, sites=4) as running:
        yield running


def ledger_of(study):
    return study.workspace("site-1") / "privacy/site-1/ledger.json"


def test_saved_state_counts_as_reading_the_dataset_that_made_it(study):
    study.set_policy(BUDGET)
    first = study.complete(linear_job(filters=[LOCAL_WEIGHTS, NOISE]))
    assert first.state == "completed"
    laundering = {**TWO_ROUNDS, "site.executors": [{"tasks": "train", "type": "shift", "add": 0}]}
    elsewhere = {**LOCAL_WEIGHTS, "sites": "other-*"}

    bare = study.go_on(first.id, {**laundering, "site.task_result_filters": [elsewhere]})
    assert not bare.model()["0.weight"].any()
    assert 'the dataset "d" has a privacy budget' in bare.reason

    noised = study.go_on(first.id, {**laundering, "site.task_result_filters": [elsewhere, NOISE]})
    assert noised.state == "completed"
    assert json.loads(ledger_of(study).read_text())["datasets"]["d"]["releases"] == 2

    study.set_policy({"datasets": []})
    barred = study.go_on(first.id, {**laundering, "site.task_result_filters": [elsewhere]})
    assert "state that was made from a dataset" in barred.reason


@pytest.mark.parametrize("whose_noise", ["site", "job"])
def test_what_compression_has_yet_to_send_never_leaves_under_other_protection(study, whose_noise):
    first = study.complete(linear_job(compression=SPARSE))
    if whose_noise == "site":
        study.set_policy({**BUDGET, "task_result_filters": [NOISE]})
    later = study.go_on(first.id, {**TWO_ROUNDS, "site.task_result_filters": [NOISE] if whose_noise == "job" else []})
    assert later.state == "completed"
    # The first update's values are about 1, and noise of this size stays within 9.5 deviations.
    assert np.abs(later.model()["0.weight"] - first.model()["0.weight"]).max() < 11 * NOISE["clip"]
    assert any("site-1 has dropped state" in warning for warning in later.warnings)


def test_a_looser_policy_or_another_rate_keeps_the_saved_state(study):
    job = linear_job(compression=SPARSE, filters=[{"type": "exclude", "tensors": ["0.bias"]}])
    study.set_policy({"min_count": 20, "task_result_filters": [{"type": "clip", "norm": 100}]})
    whole = study.complete({**job, "server": linear_job({"rounds": 2})["server"]})
    first = study.complete(job)
    study.set_policy({"share_logs": True, "task_result_filters": [{"norm": 100, "type": "clip"}]})
    later = study.go_on(first.id, TWO_ROUNDS)
    assert later.warnings == []
    assert later.model()["0.weight"].tolist() == whole.model()["0.weight"].tolist()


@pytest.mark.parametrize(
    "executors, filters",
    [
        ([{"tasks": "train", "type": "shift", "add": 0, "sites": ["site-2", "site-3"]}, TRAINER], []),
        ([{**TRAINER, "optimizer": {"type": "sgd", "lr": 1e-30}, "sites": "site-[23]"}, TRAINER], []),
        ([TRAINER], [{"type": "clip", "norm": 1e-9, "sites": ["site-2", "site-3"]}]),
        ([TRAINER], [{"type": "attack.corrupt_input", "factor": 0, "sites": "site-[23]"}]),
    ],
)
def test_a_site_that_requires_masks_refuses_peers_that_do_other_work(four, executors, filters):
    four.set_policy({"require_secure_aggregation": True})
    job = {**linear_job(MASKED), "site": {"executors": executors, "task_result_filters": filters}}
    ended = four.complete({**job, "sites": {"min": 3, "only": ["site-1", "site-2", "site-3"]}})
    assert ended.state == "failed"
    assert "done alike everywhere" in ended.reason
    assert four.results(ended.id) == []


def test_peers_may_differ_in_their_dataset_and_in_what_is_harmless(four):
    four.set_policy({"require_secure_aggregation": True})
    shift = {"tasks": "train", "type": "shift"}
    assert (
        four.complete(shift_job(MASKED, [{**shift, "sites": "site-2", "delay": "1ms", "add": 1}, shift], 4)).reason
        == ""
    )
    four.configure("site-2", {"datasets": {"own": {"format": "csv", "label": "y", "train": "train.csv"}}})
    executors = [{**TRAINER, "sites": "site-2", "dataset": "own"}, TRAINER]
    assert four.complete(linear_job(MASKED, sites=4, site={"executors": executors})).state == "completed"


def test_a_site_counts_only_the_peers_that_it_accepts(four):
    def under(demand):
        four.set_policy({"require_secure_aggregation": demand})
        return four.complete(shift_job({**MASKED, "quorum": "all"}, sites=4))

    assert "at least 4 sites in a secure sum, but the threshold of fedavg is 3" in under({"threshold": 4}).reason
    assert under({"peers": ["north"]}).state == "completed"
    assert under({"threshold": 2, "peers": ["site-4"]}).state == "completed"
    short = under({"peers": ["site-4", "south"]})
    assert "only 2 of the sites in the sum count for it" in short.reason
    assert [line["task"] for line in four.results(short.id)] == ["train"]


def test_a_budget_of_0_refuses_the_dataset(study):
    study.set_policy({"privacy_budget": {"d": {"epsilon": 0}}})
    ended = study.complete(linear_job(filters=[{**NOISE, "noise_multiplier": 1e5}]))
    assert "privacy budget of 0" in ended.reason
    assert study.results(ended.id) == []


@pytest.mark.parametrize("column, key", [("mrn", "id"), ("MRN", "id"), ("ward", "holdout.group")])
def test_ids_and_groups_are_never_inputs(study, column, key):
    study.set_policy({}, holdout={"val": 0.2, "group": "ward"})
    table = linear_job()
    table["data"] = {"problem": "regression", "columns": ["a", column]}
    for job in [boosting_job([column]), table]:
        ended = study.complete(job)
        assert f"is the dataset's {key}, so it cannot be an input" in ended.reason
        assert str(FIRST_ID)[:5] not in ended.text()


def test_ids_are_never_labels(study):
    study.set_policy({}, label="mrn")
    assert "is the dataset's id, so it cannot be its label" in study.complete(linear_job()).reason


def test_a_sites_filter_follows_an_update_whatever_its_task_is_called(study):
    job = linear_job(trainer={"tasks": "fit"})
    job["server"]["controllers"] = [{"type": "cross_site_eval", "model_task": "fit"}]

    study.set_policy({"task_result_filters": [{**NOISE, "tasks": ["train"]}]})
    (own,) = [line for line in study.results(study.complete(job).id) if line["task"] == "fit"]
    assert own.get("epsilon", 0) > 0

    study.set_policy({"task_result_filters": [{"type": "exclude", "tensors": ["*"], "tasks": ["train"]}]})
    (own,) = [line for line in study.results(study.complete(job).id) if line["task"] == "fit"]
    assert own["bytes"] == 0


@pytest.mark.parametrize("policy", [{"tasks": ["train"]}, {"task_result_filters": [{**NOISE, "tasks": ["train"]}]}])
def test_an_evaluator_cannot_stand_in_for_the_task_that_a_site_allows(study, policy):
    study.set_policy(policy)
    ended = study.complete(linear_job(site={"executors": [{**EVALUATOR, "tasks": "train"}]}))
    assert study.results(ended.id) == []
    assert 'the task "train" would release an evaluation' in ended.reason


def test_a_trainer_cannot_stand_in_for_an_evaluation(study):
    study.set_policy({"tasks": ["evaluate", "boost.*"]})
    job = linear_job(trainer={"tasks": "boost.x"})
    job["server"]["controllers"] = [{"type": "cross_site_eval", "model_task": "boost.x"}]
    ended = study.complete(job)
    assert study.results(ended.id) == []
    assert "would release the site's own model" in ended.reason


def test_imposed_noise_is_screened_as_a_budget_is(study):
    write_table(study.table(), 200, rare=[777.25] * 200)
    study.set_policy({"task_result_filters": [{**NOISE, "tasks": ["train"]}]})
    table = linear_job()
    table["data"] = {"problem": "regression", "columns": ["a", "rare"]}
    for job in [table, boosting_job(["rare"])]:
        ended = study.complete(job)
        assert "777.25" not in ended.text()
        assert "the site imposes noise, which cannot cover" in ended.reason
    scored = study.complete(linear_job({"evaluate": {"test": {}}}))
    assert [line["bytes"] for line in study.results(scored.id) if line["task"] == "evaluate"] == [0]


@pytest.mark.parametrize(
    "after", [{"type": "cross_site_eval"}, {"type": "cyclic", "rounds": 1}, {"type": "fedavg", "rounds": 1}]
)
def test_a_masked_job_must_say_that_it_means_its_plain_updates(study, after):
    job = linear_job(MASKED, sites=3)
    job["server"]["controllers"].append(after)
    refused = study.run("lead", "job", "check", study.job_folder(job))
    assert refused.returncode == 2
    assert "without masks" in refused.stderr and '"secure_aggregation: false"' in refused.stderr
    job["server"]["controllers"][1] = {**after, "secure_aggregation": False}
    assert study.run("lead", "job", "check", study.job_folder(job)).returncode == 0


def test_a_retune_needs_a_signer_whom_the_site_takes_jobs_from(study):
    study.set_policy({"submitters": ["lead"]})
    job = study.submit(shift_job({"rounds": 10**6}, [{"tasks": "train", "type": "shift", "delay": "20ms"}]))

    def retunes():
        return [
            (line["who"], line["outcome"], line["set"]) for line in study.audit("site-1") if line["action"] == "retune"
        ]

    wait_until(lambda: study.status(job)["round"] > 0)
    study.admin("job", "retune", job, "--set", "server.controllers.0.rounds=999999", who="lead")
    wait_until(lambda: sum(line["action"] == "job" for line in study.audit("site-1")) == 2)
    study.admin("job", "retune", job, "--set", f"server.controllers.0.rounds={study.status(job)['round'] + 50}")
    ended = study.finish(job)
    assert 'a retune\'s signer "project_admin" is not in policy.submitters' in ended.reason
    assert retunes()[0] == ("lead", "received", "server.controllers.0.rounds=999999")
    assert retunes()[1][:2] == ("project_admin", "refused")


@pytest.mark.parametrize("file", ["init.pth", "model.pkl", "run.sh"])
def test_with_code_every_file_counts_but_the_job_and_safetensors(study, file):
    def code_of(files, job=None):
        folder = study.job_folder(job or script_job(include=file), {"scripts/train.py": "pass", **files})
        return json.loads(study.admin("job", "check", folder, "--json"))["code"]

    approved = code_of({file: "one"})
    assert code_of({file: "two"})["digest"] != approved["digest"]
    assert approved["files"] == sorted([file, "scripts/train.py"])
    assert (
        code_of({file: "one", "other.safetensors": "x"}, script_job(seed=2, include=[file, "other.safetensors"]))
        == approved
    )
    assert (
        json.loads(study.admin("job", "check", study.job_folder(shift_job(include=file), {file: "one"}), "--json"))[
            "code"
        ]["files"]
        == []
    )


@pytest.mark.parametrize(
    "line, kind",
    [
        ("raise KeyError(ID)", "KeyError"),
        ("np.loadtxt(f'scans/{ID}.txt')", "FileNotFoundError"),
        ("getattr(np, f'p{ID}')", "AttributeError"),
    ],
)
def test_a_scripts_error_leaves_as_its_type_and_line_alone(study, line, kind):
    script = (
        f"import numpy as np, muster.client as flare\nflare.init()\nflare.receive()\nID = {FIRST_ID - 1} + 1\n{line}"
    )
    study.set_policy({"job_code": "allow"})
    ended = study.complete(script_job(), {"scripts/train.py": script})
    assert str(FIRST_ID) not in ended.text()
    assert f"{kind} (scripts/train.py, line 5)" in ended.reason
    assert str(FIRST_ID) in (study.workspace("site-1") / "jobs" / ended.id / "job.log").read_text()
    study.set_policy({"job_code": "allow", "share_errors": "full"})
    assert str(FIRST_ID) in study.complete(script_job(), {"scripts/train.py": script}).reason


@pytest.mark.parametrize("make_job", [lambda: shift_job(model={"file": "zeros.safetensors"}), linear_job])
def test_a_model_that_the_server_filters_does_not_travel_as_a_file(study, make_job):
    job = make_job()
    job["server"]["task_data_filters"] = [{"type": "exclude", "tensors": ["0.bias"]}]
    folder = study.job_folder(job)
    secret = np.float32([1234.5678])
    save_file({"0.weight": np.zeros((1, 2), np.float32), "0.bias": secret}, folder / "zeros.safetensors")
    ended = study.finish(study.admin("job", "submit", folder, who="lead"))
    shown = study.admin("site", "inspect", ended.id, "--out", study.workspace("site-1") / "read", who="site-1")
    assert not any(
        secret.tobytes() in file.read_bytes() for file in study.workspace("site-1").rglob("*") if file.is_file()
    )
    assert "stays at the server" in shown
    assert ended.state == "completed" and ended.model()["0.bias"] == secret
    assert study.go_on(ended.id, TWO_ROUNDS).state == "completed"


def test_a_sites_logs_are_private(study):
    job = study.complete(shift_job()).id
    for log in ["site.log", f"jobs/{job}/job.log", "audit.jsonl"]:
        assert (study.workspace("site-1") / log).stat().st_mode & 0o077 == 0, log


@pytest.mark.parametrize("loss", ["deleted", "from an older backup"])
def test_a_ledger_that_lacks_audited_releases_is_refused(study, loss):
    study.set_policy(BUDGET)
    study.complete(linear_job(filters=[NOISE]))
    shutil.copy(ledger_of(study), study.folder / "backup")
    study.complete(linear_job(filters=[NOISE]))
    shutil.copy(ledger_of(study), study.folder / "latest")
    if loss == "deleted":
        ledger_of(study).unlink()
    else:
        shutil.copy(study.folder / "backup", ledger_of(study))
    ended = study.complete(linear_job(filters=[NOISE]))
    assert "shows releases that its privacy ledger lacks" in ended.reason
    assert study.results(ended.id) == []
    assert "FAILED  budget of d" in study.run("site-1", "site", "check").stdout
    shutil.copy(study.folder / "latest", ledger_of(study))
    assert study.complete(linear_job(filters=[NOISE])).state == "completed"


def test_delta_is_no_smaller_than_the_noise_can_keep(study):
    assert (
        study.run("lead", "job", "check", study.job_folder(linear_job(filters=[{**NOISE, "delta": 1e-30}]))).returncode
        == 2
    )
    study.set_policy({"privacy_budget": {"d": {"epsilon": 1, "delta": 1e-13}}})
    assert "1e-12" in study.run("site-1", "site", "check").stderr


def test_a_clone_cannot_sum_an_open_round_again_with_other_sites(four):
    executors = [{"tasks": "train", "type": "shift"}, {"tasks": "evaluate", "type": "shift", "delay": "1h"}]
    job = shift_job({**MASKED, "evaluate": {"test": {}}}, executors)
    first = four.submit({**job, "sites": {"min": 4}})
    wait_until(lambda: [task["task"] for task in four.status(first)["tasks"].values()] == ["evaluate"] * 4)
    four.admin("job", "abort", first)
    unscored = {"server.controllers.0.evaluate": {}, "server.controllers.0.max_failed_rounds": 2}

    fewer = four.go_on(first, {**unscored, "sites": {"min": 3, "only": ["site-1", "site-2", "site-3"]}})
    assert "secure.reveal" not in [line["task"] for line in four.results(fewer.id)]
    assert "a second sum could reveal a site" in (fewer.folder / "rounds.jsonl").read_text()
    assert four.go_on(first, unscored).model()["t0"].tolist() == [1] * 4


@pytest.mark.parametrize("imposed", [{"type": "clip", "norm": 5}, {"type": "percentile"}])
def test_a_filter_for_updates_refuses_what_it_would_let_pass(study, imposed):
    study.set_policy({"task_result_filters": [imposed]})
    ended = study.complete(boosting_job())
    assert f"the site imposes {imposed['type']}, which cannot protect" in ended.reason
    assert study.results(ended.id) == []
    study.set_policy({"task_result_filters": [{**imposed, "tasks": ["train"]}]})
    assert study.complete(boosting_job()).state == "completed"


def test_meta_is_audited_and_under_the_same_policy_as_points(study):
    script = """import muster.client as flare
flare.init()
while flare.is_running():
    flare.send(flare.FLModel(params=flare.receive().params, meta={"note": "Smith", "done": True}))
"""
    study.set_policy({"job_code": "allow"})
    (line,) = study.results(study.complete(script_job(), {"scripts/train.py": script}).id)
    assert line.get("meta.note") == "Smith"
    study.set_policy({"job_code": "allow", "share_points": False})
    (line,) = study.results(study.complete(script_job(), {"scripts/train.py": script}).id)
    assert [key for key in line if key.startswith("meta")] == ["meta.done"]
