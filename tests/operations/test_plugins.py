"""Builds of one plugin at several sites, a site's own options and secrets, handlers, and crashes."""

import hashlib
import json
import os
import shutil
import signal

import pytest
from federation import wait_until
from safetensors.numpy import load

MARKER = "pepper-7f3a9c1e5b"


@pytest.fixture(scope="module")
def builds(program):
    """By version. The executors of 1.1.0, 1.2.0, first and second add 1, 2, 3 and 4."""
    return {file.parent.name: file for file in program.parents[1].glob("tests/builds/*/acme.so")}


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def install(federation, name, file, **settings):
    """Writes over the file that is there, as `cp` does."""
    (federation.kit(name) / "plugins").mkdir(exist_ok=True)
    shutil.copyfile(file, federation.kit(name) / "plugins/acme.so")
    federation.configure(name, plugins=["plugins"], **settings)


def with_builds(rig, builds, *versions, edge=False, **settings):
    federation = rig(len(versions), edge=edge)
    for site, version in zip(federation.sites, versions, strict=True):
        install(federation, site, builds[version], **settings)
    return federation


def job(sites, rounds=2, executor=None, filters=(), controller=None, **more):
    return {
        "name": "study",
        "sites": {"min": sites},
        "model": {"type": "zeros", "values": 1},
        "server": {"controllers": [{"type": "fedavg", "rounds": rounds, **(controller or {})}]},
        "site": {
            "executors": [{"tasks": "train", "type": "acme.train", **(executor or {})}],
            "task_result_filters": filters,
        },
        **more,
    }


def value_of(federation, name):
    return load(federation.model(name))["t0"].item()


def failure_of(federation, name):
    return federation.until(name, lambda status: status["state"] == "failed")


def ran_where(federation, name):
    summary = json.loads((federation.result(name) / "summary.json").read_text())
    return {(one["version"], one["sha256"], one["source"]): one["sites"] for one in summary["plugins"] if one["sites"]}


@pytest.mark.parametrize("edge", [False, True])
def test_the_site_with_another_version_is_named_before_round_1(rig, builds, edge):
    federation = with_builds(rig, builds, "1.2.0", "1.1.0", "1.2.0", edge=edge).start_all()
    listed = {site["name"]: site["plugins"] for site in json.loads(federation.admin("site", "list", "--json"))}
    assert listed["site-2"] == [{"name": "acme", "version": "1.1.0", "sha256": digest(builds["1.1.0"])}]
    described = f"acme 1.1.0 ({digest(builds['1.1.0'])[:12]})"
    assert described in federation.admin("site", "list") and described in federation.admin(
        "site", "check", who="site-2"
    )

    failed = failure_of(federation, federation.submit(job(3)))
    assert "site-2 has 1.1.0; site-1 and site-3 have 1.2.0" in failed["reason"].replace(
        "site-1, site-3", "site-1 and site-3"
    )
    assert failed["round"] == 0 and not [line for line in federation.audit("site-2") if line["action"] == "result"]
    failed = failure_of(federation, federation.submit(job(3, plugins={"acme": ">=1.2"})))
    assert "site-2 refused the job: it has the plugin acme 1.1.0, and the job needs >=1.2" in failed["reason"]
    failed = failure_of(federation, federation.submit(job(3, plugins={"acne": "any"})))
    assert 'the plugin acne (any), which is not installed there; did you mean "acme"?' in failed["reason"]

    mixed = federation.submit(job(3, rounds=3, plugins={"acme": ">=1.1, <2"}))
    assert value_of(federation, mixed) == pytest.approx(5)
    assert ran_where(federation, mixed) == {
        ("1.1.0", digest(builds["1.1.0"]), "installed"): ["site-2"],
        ("1.2.0", digest(builds["1.2.0"]), "installed"): ["site-1", "site-3"],
    }
    assert f"{described} at site-2" in federation.admin("job", "status", mixed)
    for party in ["server", "site-2"]:
        assert digest(builds["1.1.0"]) in json.dumps(
            [line for line in federation.audit(party) if line.get("job") == mixed]
        )


def test_builds_with_no_version_must_be_the_same_file(rig, builds):
    federation = with_builds(rig, builds, "first", "second").start_all()
    assert "which has no version" in failure_of(federation, federation.submit(job(2)))["reason"]
    assert value_of(federation, federation.submit(job(2, plugins={"acme": "any"}))) == 7


def test_a_job_keeps_its_build_through_an_upgrade_and_restarts_and_the_next_takes_the_new_one(rig, builds):
    federation = with_builds(rig, builds, "1.1.0", "1.1.0")
    install(federation, "server", builds["1.1.0"])
    federation.start_all()
    spec = job(2, rounds=12, executor={"delay": "100ms"})
    spec["server"]["task_result_filters"] = [{"type": "acme.stamp"}]
    name = federation.submit(spec)
    federation.at_round(name, 2)
    for party in federation.names:
        install(federation, party, builds["1.2.0"])
    federation.at_round(name, 4)
    for party in ["site-1", "server"]:
        federation.stop(party)
        federation.start(party)
    federation.admin("job", "retune", name, "--set", "server.controllers.0.rounds=13")
    assert value_of(federation, name) == 13 * 101
    assert ran_where(federation, name) == {("1.1.0", digest(builds["1.1.0"]), "installed"): federation.sites}

    clone = federation.admin("job", "clone", name, "--more-rounds", 2)
    assert value_of(federation, clone) == 13 * 101 + 2 * 202
    assert ran_where(federation, clone) == {("1.2.0", digest(builds["1.2.0"]), "installed"): federation.sites}
    install(federation, "site-2", builds["1.1.0"])
    failed = failure_of(federation, federation.admin("job", "clone", clone, "--more-rounds", 1))
    assert "site-2 has 1.1.0" in failed["reason"] and failed["round"] == 15


def test_a_site_that_comes_later_with_another_version_is_left_out(rig, builds):
    federation = with_builds(rig, builds, "1.1.0", "1.2.0")
    federation.start("server"), federation.start("site-1")
    name = federation.submit(job(1, rounds=10**6, executor={"delay": "20ms"}))
    federation.at_round(name, 1)
    federation.start("site-2")
    status = federation.until(name, lambda status: status["warnings"])
    assert status["warnings"] == ["site-2 is left out: of the plugin acme it has 1.2.0, and the job runs 1.1.0"]
    federation.admin("job", "retune", name, "--set", f"server.controllers.0.rounds={status['round'] + 30}")
    assert value_of(federation, name) == status["round"] + 30


def test_a_jobs_own_copy_takes_the_place_of_an_installed_one_unless_the_site_imposes_that(rig, builds):
    federation = with_builds(rig, builds, "1.1.0", policy={"job_code": "allow"}).start_all()
    carried = {"plugins/acme.so": builds["1.2.0"].read_bytes()}
    name = federation.submit(job(1), carried)
    assert value_of(federation, name) == 4
    assert ran_where(federation, name) == {("1.2.0", digest(builds["1.2.0"]), "job"): ["site-1"]}
    install(
        federation,
        "site-1",
        builds["1.1.0"],
        policy={"job_code": "allow", "task_result_filters": [{"type": "acme.stamp"}]},
    )
    name = federation.submit(job(1), carried)
    assert value_of(federation, name) == 202
    assert ran_where(federation, name) == {("1.1.0", digest(builds["1.1.0"]), "installed"): ["site-1"]}


def test_a_half_copied_plugin_is_named_and_kills_nothing(rig, builds):
    federation = with_builds(rig, builds, "1.1.0")
    install(federation, "server", builds["1.1.0"])
    federation.start_all()
    for party in ["site-1", "server"]:
        (federation.kit(party) / "plugins/acme.so").write_bytes(builds["1.2.0"].read_bytes()[:20000])
        if party == "site-1":
            said = failure_of(federation, federation.submit(job(1)))["reason"]
        else:
            said = federation.run("job", "submit", federation.job_folder(job(1))).stderr
        assert "acme.so: the file is cut short" in said
        shutil.copyfile(builds["1.2.0"], federation.kit(party) / "plugins/acme.so")
    assert value_of(federation, federation.submit(job(1))) == 4


@pytest.mark.parametrize("misspelt", ["acme.trian", "amce.train", "clp"])
def test_a_type_that_is_misspelt_while_the_site_runs_stops_the_next_job(rig, builds, misspelt):
    federation = with_builds(rig, builds, "1.1.0").start_all()
    install(federation, "site-1", builds["1.1.0"], components={misspelt: {"delay": "1ms"}})
    assert f'unknown type "{misspelt}"' in failure_of(federation, federation.submit(job(1)))["reason"]
    assert federation.run("site", "check", who="site-1").returncode == 2


def test_a_value_under_components_stays_out_of_a_refusal(rig, builds):
    federation = with_builds(rig, builds, "1.1.0").start_all()
    for value in [MARKER, {"env": MARKER}]:
        install(federation, "site-1", builds["1.1.0"], components={"acme.stamp": {"pin": value}})
        reason = failure_of(federation, federation.submit(job(1, filters=[{"type": "acme.stamp"}])))["reason"]
        assert '"pin"' in reason and MARKER not in reason


def test_the_sites_and_not_the_servers_build_judge_a_sites_options(rig, builds):
    federation = with_builds(rig, builds, "1.1.0")
    install(federation, "server", builds["1.1.0"])
    failed = failure_of(federation.start_all(), federation.submit(job(1, executor={"momentum": 1})))
    assert "site-1" in failed["reason"] and 'unknown option "momentum"' in failed["reason"]


def test_a_sites_own_option_wins_and_the_job_is_told(rig, builds):
    federation = with_builds(rig, builds, "1.1.0", components={"acme.train": {"factor": 0.6}}).start_all()
    silent = federation.submit(job(1))
    assert value_of(federation, silent) == 4 and federation.status(silent)["warnings"] == []
    name = federation.submit(job(1, executor={"factor": 30}))
    assert value_of(federation, name) == 4
    assert federation.status(name)["warnings"] == [
        "site-1 uses its own value, and not the job's, for factor of acme.train"
    ]
    assert "0.6" not in (federation.result(name) / "job.yml").read_text()
    install(federation, "site-1", builds["1.1.0"], components={"acme.trian": {"factor": 0.6}})
    assert 'did you mean "acme.train"' in federation.run("site", "check", who="site-1").stderr


@pytest.mark.parametrize("source", ["env", "file", "plain"])
def test_a_secret_reaches_neither_the_server_nor_any_log_whatever_the_plugin_does_with_it(rig, builds, source):
    """A plain option is no secret, which shows that the search would find one."""
    value = {"env": {"env": "ACME_KEY"}, "file": {"file": "../../key"}, "plain": MARKER}[source]
    policy = {"share_logs": True, "share_errors": "full"}
    federation = with_builds(rig, builds, "1.1.0", components={"acme.stamp": {"key": value}}, policy=policy)
    (federation.folder / "key").write_text(MARKER + "\n")
    install(federation, "server", builds["1.1.0"], handlers=[{"type": "acme.notes", "file": "seen"}])
    environment = {**os.environ, "ACME_KEY": MARKER}
    federation.start("server"), federation.start("site-1", env=environment)
    federation.start_all()
    shown = {}
    for way in ["reject", "construct", "throw", "leave", "fatal", "metric", "tensor"]:
        spec = job(1, rounds=1, filters=[{"type": "acme.stamp", "spill": [way]}], controller={"max_failed_rounds": 1})
        name = federation.submit(spec)
        shown[way] = json.dumps(federation.until(name, lambda status: status["state"] in ("failed", "completed")))
    name = federation.submit(
        job(1, rounds=10**6, executor={"delay": "50ms"}, filters=[{"type": "acme.stamp", "spill": ["words"]}])
    )
    federation.at_round(name, 2)
    shown["stats"] = federation.admin("job", "stats", name)
    federation.admin("job", "abort", name)
    if source == "plain":
        assert all(
            MARKER in shown[way] for way in ["reject", "construct", "throw", "leave", "fatal", "metric", "stats"]
        )
        assert (federation.kit("server") / "seen").read_text().count(MARKER) > 5
        return

    install(federation, "site-1", builds["1.1.0"], components={"acme.stamp": {"pin": value}}, policy=policy)
    spec = job(1, filters=[{"type": "acme.stamp"}])
    shown["number"] = failure_of(federation, federation.submit(spec))["reason"]
    assert '"pin" for acme.stamp must be a whole number' in shown["number"]
    ran = federation.run("site", "check", "--job", federation.job_folder(spec), who="site-1", env=environment)
    shown["check"] = ran.stdout + ran.stderr
    assert "the key [secret] is no good" in shown["reject"] and "holds one of the secrets" in shown["tensor"]
    assert "must be a whole number" in shown["check"] and MARKER[:-1] not in json.dumps(shown)
    files = [file for file in federation.folder.rglob("*") if file.is_file() and file.name != "key"]
    assert [file for file in files if MARKER[:-1].encode() in file.read_bytes()] == []


def test_handlers_hear_of_refused_jobs_and_of_who_submitted(rig, builds):
    federation = rig()
    handlers = [{"type": "acme.notes", "file": "seen"}]
    install(
        federation,
        "site-1",
        builds["1.1.0"],
        handlers=handlers,
        policy={"submitters": ["project_admin"], "tasks": ["train"]},
    )
    install(federation, "server", builds["1.1.0"], handlers=handlers)
    federation.start_all()

    def heard(party, name):
        file = federation.kit(party) / "seen"
        lines = [line.split("|") for line in file.read_text().splitlines()] if file.exists() else []
        return [(event, *rest) for event, its_job, *rest in lines if name in (its_job, None)]

    other_task = job(1)
    other_task["site"]["executors"][0]["tasks"] = ["train", "other"]
    for spec, who, cause in [(job(1), "lead", "policy.submitters"), (other_task, "project_admin", "policy.tasks")]:
        name = federation.submit(spec, who=who)
        failure_of(federation, name)
        ((event, submitter, _, site, reason),) = wait_until(lambda name=name: heard("site-1", name))
        assert (event, submitter, site) == ("job_refused", who, "site-1") and cause in reason
        assert ("job_refused", who, "", "site-1", reason) in heard("server", name)

    good = federation.submit(job(1, rounds=1))
    federation.result(good)
    assert ("round_end", "project_admin", "", "", "") in heard("server", good)
    assert "job_refused" not in [event for event, *_ in heard("site-1", good)]
    assert (
        federation.run(
            "job", "submit", federation.job_folder(job(1, controller={"type": "other.lead"})), who="lead"
        ).returncode
        == 2
    )
    event, submitter, _, site, reason = heard("server", None)[-1]
    assert (event, submitter, site) == ("job_refused", "lead", "") and "other.lead" in reason


@pytest.mark.parametrize(
    "how, function",
    [("segfault", "follow_null_pointer"), ("overflow", "recurse_for_ever"), ("abort", "crash_in_round_2")],
)
def test_a_crash_in_an_executor_leaves_a_backtrace_at_its_site_only(rig, builds, how, function):
    log_format = "json" if how == "abort" else "text"
    federation = with_builds(rig, builds, "1.1.0", policy={"share_logs": True}, log_format=log_format).start_all()
    name = federation.submit(job(1, executor={"crash": how}, controller={"max_failed_rounds": 1}))
    assert "was killed by signal" in failure_of(federation, name)["reason"]
    log = (federation.workspace("site-1") / "jobs" / name / "job.log").read_text()
    if log_format == "json":
        log = "\n".join(json.loads(line)["message"] for line in log.splitlines())
    assert f"in acme.train, in the plugin acme 1.1.0 ({digest(builds['1.1.0'])[:12]}), in job {name} at site-1" in log
    assert function in log
    assert not [
        file
        for file in federation.workspace("server").rglob("*")
        if file.is_file() and function.encode() in file.read_bytes()
    ]


@pytest.mark.parametrize("how", ["segfault", "thread"])
def test_a_server_that_a_controller_has_crashed_fails_that_job_and_no_other_at_its_next_start(rig, builds, how):
    federation = with_builds(rig, builds, "1.1.0", max_jobs=2)
    install(federation, "server", builds["1.1.0"])
    federation.start_all()
    other = federation.submit(job(1, rounds=15, executor={"delay": "100ms"}))
    federation.at_round(other, 1)
    name = federation.submit(job(1, controller={"type": "acme.lead", "crash": how}))
    assert federation.processes.pop("server").wait(60) == -signal.SIGSEGV
    log = (federation.workspace("server") / "server.log").read_text()
    assert "#0 (anonymous namespace)::follow_null_pointer" in log
    assert how == "thread" or (
        "Lead::run_round" in log and "in acme.lead, in the plugin acme 1.1.0" in log and f"in job {name}" in log
    )
    federation.start("server")
    status = federation.status(name)
    assert (
        status["state"] == "failed"
        and "the server crashed with signal 11" in status["reason"]
        and "acme 1.1.0" in status["reason"]
    )
    assert "follow_null_pointer" not in federation.admin("job", "logs", name)
    assert value_of(federation, other) == 15


def test_a_signal_from_outside_is_no_plugins_fault(rig, builds):
    federation = with_builds(rig, builds, "1.1.0")
    install(federation, "server", builds["1.1.0"])
    name = federation.start_all().submit(
        job(1, rounds=10, executor={"delay": "50ms"}, controller={"type": "acme.lead"})
    )
    federation.at_round(name, 1)
    federation.stop("server", signal.SIGABRT)
    federation.start("server")
    federation.result(name)


def test_with_no_workers_a_simulation_is_one_process_whose_lines_name_their_sites(rig, builds):
    federation = rig()
    flags = ["--sites", 2, "--workers", 0, "--plugins", builds["1.2.0"], "--out"]
    ran = federation.muster("simulate", federation.job_folder(job(2)), *flags, federation.folder / "out")
    assert load((federation.folder / "out/model.safetensors").read_bytes())["t0"].item() == 4
    assert {line.split("[")[1].split()[0] for line in ran.stderr.splitlines() if "acme is training" in line} == {
        "site-1",
        "site-2",
    }
    crashing = federation.job_folder(job(2, executor={"crash": "segfault"}))
    ran = federation.muster("simulate", crashing, *flags, federation.folder / "crash", check=False)
    assert ran.returncode == -signal.SIGSEGV and "Train::execute" in ran.stderr


def test_a_float_option_is_shown_as_it_was_written(rig, builds):
    listed = rig().muster("components", "acme.train", "--plugins", builds["1.1.0"]).stdout
    assert "0.3" in listed.split()
