"""A server's script that is not allowed, is wrong, or is killed."""

import contextlib
import os
import pathlib
import random
import signal
import time

import numpy as np
import pytest
from federation import wait_until
from muster import admin
from rig import children_of
from scripted import loop, running
from strategies import FEDADAM, FEDAVG, FIRST, allow_scripts, assert_close, write_job

AGGREGATOR = {"type": "fedavg", "aggregator": {"type": "python", "script": "scripts/strategy.py"}}


def in_round_2(statement):
    """The statement is on line 4. Round 1 adds 1 to the model."""
    return f"""import os, sys, time
def run_round(round):
    round.model = {{name: values + 1 for name, values in round.model.items()}}
    if round.number == 2: {statement}
"""


def failure(strategy, script, **options):
    with pytest.raises(admin.JobFailed) as caught:
        strategy(script, **options)
    return caught.value


AT_LINE = "(scripts/strategy.py, line 4)"
FAULTS = {
    "1 / 0": f"ZeroDivisionError: division by zero {AT_LINE}",
    "sys.exit(0)": "strategy.py exited with status 0 before run_round() had returned",
    "os.abort()": "strategy.py was killed by signal 6",
    "os.kill(os.getpid(), 9)": "strategy.py was killed by signal 9 (SIGKILL) before run_round() had returned, 10 times",
    "time.sleep(600)": "strategy.py has hung, or needs a longer script_timeout",
    "round.model = {**round.model, 'w': round.model['w'].T}": f'"w" has shape [4, 3], and must have [3, 4] {AT_LINE}',
    "round.model['b'] = round.model['b'][:1]": 'of scripts/strategy.py: the next model\'s tensor "b" has shape [1]',
    "round.model = {'w': round.model['w']}": f'the next model lacks "b" {AT_LINE}',
    "round.model = None": f"a model must map names to arrays, as a state_dict does, and this is None {AT_LINE}",
    "round.model['b'] *= float('nan')": 'strategy.py has made a model whose tensor "b" holds a NaN',
    "round.model['b'] = round.model['b'].astype('f8') * 1e60": "or a value beyond the range of f32",
    "return round.model": "what it returns is not used; assign the next model to round.model",
    "round.state['f'] = open": "the state['f'] is a builtin_function_or_method",
    "round.broadcast('trian', round.model)": f'no entry of site.executors takes the task "trian" {AT_LINE}',
    "round.broadcast(round.model)": "takes the name of a task first",
    "round.send('train', round.model, site='site-9')": '"site-9" is not among the job\'s sites',
    "round.broadcast('train', round.model, {'rates': [1, 2]})": f'"rates" is none of them {AT_LINE}',
    "round.broadcast('train', round.model, quorum=4)": "`quorum` must be a count from 1 to 3",
    "round.record('my test', {'a': 1})": f'cannot be named "my test": use letters, digits and - _ . @ {AT_LINE}',
    "round.save_file('../x', 'text')": AT_LINE,
}


@pytest.mark.parametrize("statement", FAULTS)
def test_a_fault_is_named_and_the_last_commit_stands(strategy, statement):
    options = {"script_timeout": "3s"} if "sleep" in statement else {}
    error = failure(strategy, in_round_2(statement), controller=options, tasks=["train"])
    assert FAULTS[statement] in str(error)
    assert error.result.summary["rounds"] == 1
    assert_close(error.result.model(), {name: values + 1 for name, values in FIRST.items()})


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("def runround(round): pass", {}, 'must define a function run_round(round); it has "runround"'),
        ("def run_round(): pass", {}, "run_round() of scripts/strategy.py must take (round)"),
        ("async def run_round(round): pass", {}, "must be a plain function"),
        ("import absent", {}, "No module named 'absent' (scripts/strategy.py, line 1)"),
        ("def run_round(round)", {}, "(scripts/strategy.py, line 1)"),
        (FEDAVG, {"requires": ["numpy<1"]}, "the job requires numpy<1"),
        ("def aggregate(model, results): pass", AGGREGATOR, "after aggregate() of scripts/strategy.py: a model must"),
        ("aggregate = lambda model, results: {'w': model['w'], 'b': model['w']}", AGGREGATOR, '"b" has shape [3, 4]'),
    ],
)
def test_a_script_that_cannot_work_says_why(strategy, script, options, message):
    assert message in str(failure(strategy, script, controller=options))


def test_a_simulation_shows_the_scripts_output_and_traceback(strategy):
    error = failure(strategy, in_round_2("print('so far so good'); {}['key']"))
    assert "so far so good" in error.output and 'strategy.py", line 4, in run_round' in error.output


def test_a_site_that_sends_another_shape_is_named_before_numpy_can_stretch_it(strategy):
    client = loop("flare.send(flare.FLModel(params={**task.params, 'w': task.params['w'][: 1 if site == 2 else 3]}))")
    error = failure(strategy, FEDAVG, client=client)
    assert "site-2 for" in str(error) and 'tensor "w" has shape [1, 4]' in str(error)


def test_a_filter_for_a_task_that_is_misspelt_is_refused_and_one_for_a_scripts_own_task_is_not(tmp_path, strategy):
    def check(task):
        filters = {"task_result_filters": [{"type": "clip", "norm": 1, "tasks": [task]}]}
        return admin.check(write_job(tmp_path / task, FEDAVG, site=filters))

    assert check("adapt").rounds == 3
    pytest.raises(admin.MusterError, check, "trian").match('did you mean "train"')


def test_a_server_refuses_scripts_until_it_approves_their_digest(rig, tmp_path):
    federation = rig(sites=3)
    allow_scripts(federation, policy={})
    session = admin.Session(federation.kit("project_admin"))
    script = FEDAVG + "aggregate = lambda model, results: model\nbuild = lambda: {'b': [1.0]}\n"
    jobs = [
        write_job(tmp_path / "controller", script),
        write_job(tmp_path / "aggregator", script, controller=AGGREGATOR),
        write_job(tmp_path / "model", script, controller={"type": "fedavg"}, model={"script": "scripts/strategy.py"}),
    ]
    digest = admin.check(jobs[0]).code["digest"]
    for job in jobs:
        refusal = pytest.raises(admin.MusterError, session.submit, job)
        refusal.match(f"approve digest {digest} under policy.job_code in server.yml")
    assert session.jobs() == []
    session.submit(write_job(tmp_path / "sites only", script, controller={"type": "fedavg"})).wait(60)

    federation.stop("server")
    allow_scripts(federation, policy={"job_code": [digest]})
    for job in jobs:
        session.submit(job).wait(60)
    pytest.raises(admin.MusterError, session.submit, write_job(tmp_path / "other", script + "#")).match(
        "approve digest"
    )

    federation.stop("server")
    allow_scripts(federation, python="no-such-python")
    pytest.raises(admin.JobFailed, session.submit(jobs[0]).wait, 60).match('under "python" in server.yml')


def scripts_of(server):
    """The process that keeps a script, and then the script's own."""
    found = children_of(server)
    for keeper in list(found):
        with contextlib.suppress(OSError):
            found += map(int, pathlib.Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split())
    return found


def test_the_status_names_a_script_that_hangs_and_an_abort_or_a_round_timeout_ends_it(rig, tmp_path):
    federation = allow_scripts(rig(sites=3))
    session = admin.Session(federation.kit("project_admin"))
    stubborn = in_round_2("import signal; signal.signal(15, signal.SIG_IGN); time.sleep(600)")
    job = session.submit(write_job(tmp_path / "job", stubborn))
    wait_until(lambda: (status := job.status()).round == 1 and "the server's script strategy.py" in status.reason)
    processes = scripts_of(federation.processes["server"])
    assert len(processes) == 2 and job.abort().state == "aborted"
    wait_until(lambda: not any(map(running, processes)))
    assert job.download().summary["rounds"] == 1

    limits = {"round_timeout": "3s", "max_failed_rounds": 1}
    job = session.submit(write_job(tmp_path / "limited", in_round_2("time.sleep(600)"), controller=limits))
    pytest.raises(admin.JobFailed, job.wait, 60).match(
        "round_timeout of 3s waiting for the server's script strategy.py"
    )


# It draws cohorts and noise, and takes long enough for kills to land at any point of a round.
STATEFUL = FEDADAM.replace("    total = ", "    time.sleep(0.05)\n    total = ").replace(
    "LR *", "np.random.rand() * LR *"
)


def stateful_job(folder, rounds):
    return write_job(folder, "import time\n" + STATEFUL, controller={"rounds": rounds, "cohort": 2})


def test_a_strategy_with_state_gives_the_same_bytes_through_20_kills(rig, tmp_path):
    folder = stateful_job(tmp_path / "job", 100)
    federation, luck = allow_scripts(rig(sites=3)), random.Random(1)
    job = admin.Session(federation.kit("project_admin")).submit(folder)
    for kill in range(20):
        federation.at_round(job.id, job.status().round + 1)
        time.sleep(luck.uniform(0, 0.06))
        if kill % 2 == 0:
            victim = luck.choice(wait_until(lambda: scripts_of(federation.processes["server"])))
            os.kill(victim, luck.choice([signal.SIGKILL, signal.SIGTERM]))
        else:
            federation.stop("server")
            federation.start("server")
    assert job.status().state == "running"
    result = job.wait(120)
    assert_close(result.model(), admin.simulate(folder, 3).model(), 0)
    assert all(attempt.attempt == 1 for attempt in result.attempts)


def test_a_strategy_with_state_gives_the_same_bytes_through_a_failover(rig, postgres, tmp_path):
    folder = stateful_job(tmp_path / "job", 40)
    federation = allow_scripts(rig(sites=3, store=postgres.store(postgres.create_database(), tmp_path)))
    session = admin.Session(federation.kit("project_admin"))
    job = session.submit(folder)
    assert federation.at_round(job.id, 5)["round"] < 30
    (leader,) = [server.name for server in session.servers() if server.role == "leader"]
    federation.stop(leader)
    model = job.wait(120).model()
    assert_close(model, admin.simulate(folder, 3).model(), 0)
    assert not np.allclose(model["w"], FIRST["w"], atol=0.1)
