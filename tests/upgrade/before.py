"""What happens under release 1: jobs run to their end for reference, and the same jobs are left part-way."""

import json
import random
import shutil

from deployment import Deployment, run, wait_until
from installation import INPUTS
from results import model_digests, predictions, snapshot

PAUSED_AT = 3
ROUNDS = 6
PAUSED_JOBS = ["scripted", "masked", "edge", "edge-rounds", "noised", "boosted", "carried", "late"]
SITES = ["site-1", "site-2", "site-3", "site-4", "site-5"]
# This site is in every job. It holds back its answers after the round PAUSED_AT, while the other sites send theirs.
HOLDER = "site-2"
# A noised job of this many rounds completes first, so that each ledger spans two jobs.
EARLIER_ROUNDS = 2


def write_patients(file, seed, count):
    draw = random.Random(seed)
    rows = ["age,ward,sex,dose,outcome"]
    for _ in range(count):
        age, ward, sex, dose = draw.randint(20, 90), draw.randint(1, 9), draw.choice("FM"), draw.randint(1, 40) / 4
        risk = age / 30 - dose / 4 + (sex == "M") + draw.uniform(-1, 1)
        rows.append(
            f"{age},{ward},{sex},{dose if draw.random() > 0.1 else ''},{'readmitted' if risk > 1 else 'recovered'}"
        )
    file.write_text("\n".join(rows) + "\n")


def provision(folder, released):
    run(released.program, "provision", INPUTS / "project.yml", "--out", folder / "kits")
    for number, site in enumerate(SITES, 1):
        shutil.copy(INPUTS / "site.yml", folder / "kits" / site)
        write_patients(folder / "kits" / site / "patients.csv", seed=number, count=40 + 10 * number)


def run_uninterrupted(folder, released, jobs):
    """Returns each job's result folder."""
    provision(folder, released)
    with Deployment(folder, released) as deployment:
        deployment.start("server", "edge", *SITES)
        names = [name for name in [*PAUSED_JOBS, "unpaused"] if name != "noised"]
        return {name: deployment.finish(deployment.submit(jobs / name)) for name in names}


def run_until_held(deployment, job_folder, *flags):
    job = deployment.submit(job_folder, *flags)
    deployment.await_status(job, lambda status: status["round"] == PAUSED_AT, f"{job_folder.name} is held")
    return job


def pause_part_way(deployment, jobs, name):
    # The scripted job gets its last round by a retune, so that a signed retune is stored too.
    flags = ["--set", f"server.controllers.0.rounds={ROUNDS - 1}"] if name == "scripted" else []
    job = run_until_held(deployment, jobs / name, *flags)
    if name == "scripted":
        deployment.admin("job", "retune", job, "--set", f"server.controllers.0.rounds={ROUNDS}")
    if name == "noised":
        # The ledger of site-1 then has a release of which no commit at the server knows.
        wait_until(lambda: len(deployment.audited_results("site-1", job)) > PAUSED_AT, "site-1 is a release ahead")
    deployment.admin("job", "pause", job)
    return job


def leave_part_way(folder, released, jobs, store):
    """Pauses the jobs, stops all processes, and returns what release 1 last said of each job."""
    provision(folder, released)
    with Deployment(folder, released, store) as deployment:
        deployment.start("server", "edge", *(site for site in SITES if site != HOLDER))
        deployment.start(HOLDER, HOLD_AFTER_ROUND=PAUSED_AT)
        ids = {"earlier": deployment.submit(jobs / "noised", "--set", f"server.controllers.0.rounds={EARLIER_ROUNDS}")}
        deployment.finish(ids["earlier"])
        ids |= {name: pause_part_way(deployment, jobs, name) for name in PAUSED_JOBS}
        ids["unpaused"] = run_until_held(deployment, jobs / "unpaused")
        stored = {
            name: {"id": job, "state": deployment.status(job)["state"], "download": snapshot(deployment.download(job))}
            for name, job in ids.items()
        }
        deployment.stop("server", *SITES, "edge")
    return stored


def record(folder, scratch, released, store=()):
    """Fills `folder` with all that the checks start from.

    That is kits/, with their workspaces; result/, the boosted job's finished result folder; new-patients.csv; and
    expected.json, which has for each job what release 1 stored, and what it ends with when nothing interrupts it.
    """
    jobs = shutil.copytree(INPUTS / "jobs", scratch / "jobs")
    (jobs / "carried/plugins").mkdir()
    shutil.copy(released.plugins / "steps.so", jobs / "carried/plugins")

    finished = run_uninterrupted(scratch / "uninterrupted", released, jobs)
    expected = leave_part_way(folder, released, jobs, store)
    for name, result in finished.items():
        expected[name]["final_models"] = model_digests(result)
    write_patients(folder / "new-patients.csv", seed=0, count=30)
    expected["boosted"]["predictions"] = predictions(released.program, finished["boosted"], folder / "new-patients.csv")
    shutil.copytree(finished["boosted"], folder / "result")
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for log in folder.glob("*.log"):
        log.unlink()
    shutil.rmtree(folder / "downloads")
