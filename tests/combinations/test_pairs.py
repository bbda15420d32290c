"""Keeps docs/combinations.md true: each pair that it says works is run, and each refusal is asked of `job check`."""

import itertools
import json
import re
import subprocess

import pytest
from everything import Everything
from features import CONTROLLERS, DEPLOYMENT, DP_SGD, EXECUTORS, SETTINGS, TRAINER, Job
from matrix import CELLS, PAGE, REASONS, label, read_cells
from outcome import Outcome
from site_rows import BEHIND_THE_EDGE

# Few jobs, each with many features on, since each one costs a failover.
RUNS = [
    Job({"site script", "masks", "noise", "compression"}, after=("analysis",)),
    Job({"dp-sgd", "robust rule", "noise", "compression"}, after=("analysis",)),
    Job({"site script", "edge rounds", "noise", "compression"}, after=("analysis",)),
    Job({"dp-sgd", "edge rounds"}),
    Job({"strategy", "dp-sgd", "masks"}),
    Job({"strategy", "site script", "robust rule", "noise", "compression"}, after=("analysis",)),
    Job({"fedbuff", "site script", "noise", "compression"}, after=("analysis", "strategy")),
    Job({"fedbuff", "dp-sgd"}),
    Job({"boosting", "masks", "compression"}, after=("analysis", "strategy")),
    Job({"analysis", "masks", "compression"}),
]


def pairs_marked(*words):
    return {pair for pair, word in CELLS.items() if word in words}


def each_of(pairs):
    return pytest.mark.parametrize("pair", sorted(pairs, key=label), ids=label)


@pytest.fixture
def check(program, tmp_path):
    def run(job, *changes):
        command = [program, "job", "check", job.write(tmp_path / "job"), *(f"--set={change}" for change in changes)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture(scope="module")
def federations(postgres):
    """The federation that the jobs share, as a list of one. A test that fails leaves the list empty."""
    shared = []
    yield shared
    for federation in shared:
        federation.close()


@pytest.fixture
def everything(federations, program, postgres, tmp_path, request):
    if not federations:
        federations.append(Everything(program, tmp_path / "federation", postgres))
        federations[0].start_all()
    failures = request.session.testsfailed
    yield federations[0]
    # The job of a failed test may never end, and would hold up all later ones.
    if request.session.testsfailed > failures:
        federations.pop().close()


def test_the_matrix_has_one_cell_for_each_pair_of_features():
    pairs = map(frozenset, itertools.combinations([*CONTROLLERS, *SETTINGS, *DEPLOYMENT], 2))
    assert sorted(label(pair) for pair, _ in read_cells()) == sorted(map(label, pairs))
    assert set(CELLS.values()) <= {"yes", "partly", "in turn", "no"}


def test_the_page_has_a_reason_for_each_pair_that_cannot_share_a_controller():
    two_controllers = {pair for pair in pairs_marked("in turn") if pair <= set(CONTROLLERS)}
    assert set(REASONS) == pairs_marked("partly", "in turn", "no") - two_controllers


def test_the_jobs_that_are_run_have_exactly_the_pairs_that_the_matrix_says_work():
    together = {pair for job in RUNS for pair in job.pairs_together()}
    in_turn = {pair for job in RUNS for pair in job.pairs_in_turn()}
    assert together == pairs_marked("yes", "partly")
    assert in_turn - together == pairs_marked("in turn")


@each_of(REASONS)
def test_a_refused_pair_fails_the_check_with_the_reason_on_the_page(check, pair):
    ran = check(Job.of_one_controller(pair))
    assert ran.returncode == 2 and REASONS[pair] in ran.stderr


@each_of(pair for pair in CELLS.keys() - REASONS.keys() if not pair & set(DEPLOYMENT))
def test_any_other_pair_of_a_jobs_features_passes_the_check(check, pair):
    ran = check(Job.of_one_controller(pair))
    assert ran.returncode == 0, ran.stderr


def test_a_script_that_only_trains_leaves_boosting_without_an_executor(check):
    ran = check(Job({"boosting", "site script"}), "site.executors.0.tasks=train")
    assert "no entry of site.executors takes it" in ran.stderr


@pytest.mark.parametrize("controller", EXECUTORS)
def test_a_trainer_with_dp_sgd_that_would_get_no_task_is_refused(check, controller):
    executors = [EXECUTORS[controller], TRAINER | {"dp_sgd": DP_SGD}]
    ran = check(Job({controller}), f"site.executors={json.dumps(executors)}")
    assert "adds noise for each record, but gets no task" in ran.stderr


def test_masks_take_the_compression_that_the_page_offers_as_a_remedy(check):
    (remedy,) = re.findall(r"`(\{type: sparsify.*?)`", PAGE.read_text())
    ran = check(Job({"masks", "compression"}), f"compression.results={remedy}")
    assert ran.returncode == 0, ran.stderr


def test_the_example_on_the_page_passes_the_check(program, tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (tmp_path / "job.yml").write_text(example)
    subprocess.run([program, "job", "check", tmp_path], check=True, timeout=120)


def test_boosting_is_refused_a_model_at_submission_too(everything, tmp_path):
    folder = Job({"boosting"}).write(tmp_path / "job")
    ran = everything.run("job", "submit", folder, "--set", "model={type: zeros, values: 4}")
    assert ran.returncode != 0 and "boosting grows its own model" in ran.stderr


def test_two_of_the_sites_dial_the_edge(everything):
    sites = json.loads(everything.admin("site", "list", "--json"))
    assert [site["name"] for site in sites if site["via"] == "edge"] == BEHIND_THE_EDGE


@pytest.mark.parametrize("job", RUNS, ids=lambda job: ",".join([*job.after, label(job.on)]))
def test_a_job_gives_the_result_of_its_definition_through_a_pause_and_crashes(everything, job):
    Outcome(everything, job, everything.run_disturbed(job)).check()
