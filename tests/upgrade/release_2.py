"""Made tests/released/2/stored, from release 2's program: python release_2.py BUILD/bin/muster OUT"""

import json
import pathlib
import shutil
import sys
import tempfile

from before import HOLDER, PAUSED_AT, write_patients
from deployment import PATIENCE, Deployment, run, wait_until
from installation import install
from make_fixtures import blank_rpath
from postgres import Postgres
from results import model_digests, predictions, snapshot

INPUTS = pathlib.Path(__file__).parents[1] / "released/2"
SITES = ["site-1", "site-2", "site-3"]
REVOKED = "site-4"
MARKS = "--set=na=[-99]"
PAUSED_JOBS = ["strategy", "boosted", "private", "edge-rounds"]


def at_site(deployment, site, *arguments):
    return run(deployment.installation.program, "site", *arguments, "--kit", deployment.kit(site)).stdout


def jobs_at(deployment, site):
    return {job["id"]: job["state"] for job in json.loads(at_site(deployment, site, "jobs", "--json"))}


def views_of(deployment, site):
    """What the site's steward sees."""
    return {"jobs": jobs_at(deployment, site), "audit": json.loads(at_site(deployment, site, "audit", "--json"))}


def sweep(program, out):
    run(program, "sweep", INPUTS / "sweep.yml", "--out", out)


def provision(folder, program):
    run(program, "provision", INPUTS / "project.yml", "--out", folder / "kits")
    shutil.copy(INPUTS / "server.yml", folder / "kits/server")
    for number, site in enumerate(SITES, 1):
        shutil.copy(INPUTS / "site.yml", folder / "kits" / site)
        write_patients(folder / "kits" / site / "patients.csv", seed=number, count=100 + 10 * number)


def approved(deployment, job):
    for site in SITES:
        wait_until(lambda site=site: job in jobs_at(deployment, site), f"{site} is asked about {job}")
        at_site(deployment, site, "approve", job, "--reason", "ethics reference 17")
    return job


def submit(deployment, name, *flags):
    return approved(deployment, deployment.submit(INPUTS / "jobs" / name, *flags))


def run_until_held(deployment, name, *flags):
    job = submit(deployment, name, *flags)
    deployment.await_status(job, lambda status: status["round"] == PAUSED_AT, f"{name} is held")
    return job


def finish_jobs(deployment, folder):
    """Returns the ids of jobs that nothing has interrupted, whose results it puts into `folder`."""
    ids = {}
    for name in ["study", "plain", *PAUSED_JOBS]:
        ids[f"finished {name}"] = job = submit(deployment, name)
        shutil.copytree(deployment.finish(job), folder / name)
    for site in SITES:
        wait_until(lambda site=site: set(jobs_at(deployment, site).values()) == {"ended"}, f"{site} has ended all jobs")
    at_site(deployment, "site-1", "forget", ids["finished plain"])
    return ids


def leave_jobs_part_way(deployment):
    deployment.stop(HOLDER)
    deployment.start(HOLDER, HOLD_AFTER_ROUND=PAUSED_AT)
    ids = {}
    for name in PAUSED_JOBS:
        ids[name] = run_until_held(deployment, name)
        deployment.admin("job", "pause", ids[name])
    ids["left"] = run_until_held(deployment, "plain", "--set", "sites={min: 2, required: [site-2]}")
    wait_until(lambda: jobs_at(deployment, "site-3")[ids["left"]] == "running", "site-3 has joined")
    deployment.admin("job", "pause", ids["left"])
    at_site(deployment, "site-3", "leave", ids["left"], "--reason", "our approval has ended")
    return ids


def store_as_cluster(deployment, scratch):
    """Writes the database and the shared folder that the server's workspace becomes in a cluster."""
    out = deployment.folder / "cluster"
    workspace = shutil.copytree(deployment.kit("server") / "workspace", scratch / "workspace")
    (scratch / "postgres").mkdir()
    with Postgres(scratch / "postgres") as postgres:
        database = postgres.create_database()
        store = postgres.store(database, out)
        run(deployment.installation.program, "server", "migrate", "--workspace", workspace, *store)
        run(postgres.programs / "pg_dump", "--no-owner", "--file", out / "database.sql", postgres.url(database))


def record(folder, scratch, released):
    provision(folder, released.program)
    with Deployment(folder, released) as deployment:
        deployment.start("server", "edge", *SITES)
        deployment.admin("cert", "revoke", REVOKED, "--force")
        ids = finish_jobs(deployment, folder / "results") | leave_jobs_part_way(deployment)
        jobs = {
            name: {"id": job, "state": deployment.status(job)["state"], "download": snapshot(deployment.download(job))}
            for name, job in ids.items()
        }
        run(released.program, "server", "backup", "--kit", deployment.kit("server"), "--out", folder / "backup.db")
        deployment.stop("server")
        store_as_cluster(deployment, scratch)

        deployment.start("server")
        crashed = submit(deployment, "crash")
        assert deployment.processes.pop("server").wait(PATIENCE) != 0
        deployment.stop(*SITES, "edge")
        sites = {site: views_of(deployment, site) for site in SITES}

    write_patients(folder / "new-patients.csv", seed=0, count=30)
    for name in PAUSED_JOBS:
        jobs[name]["final_models"] = model_digests(folder / "results" / name)
    predicted = {
        name: predictions(released.program, folder / "results" / name, folder / "new-patients.csv", MARKS)
        for name in ["boosted", "private", "study"]
    }
    expected = {"jobs": jobs, "crashed": crashed, "sites": sites, "predictions": predicted}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def main(program, out):
    if out.exists():
        sys.exit(f"{out} exists; what a release has stored never changes, so name a new folder")
    with tempfile.TemporaryDirectory() as name:
        scratch = pathlib.Path(name)
        released, stored = install(program, scratch / "released", INPUTS), scratch / "stored"
        blank_rpath(released.plugins / "gate.so")
        record(stored, scratch, released)
        sweep(released.program, stored / "swept")
        shutil.rmtree(max(stored.glob("swept/runs/*")))
        # Each test builds the installed plugin anew.
        for folder in [stored / "downloads", *stored.glob("kits/*/plugins")]:
            shutil.rmtree(folder)
        # The server fills this file with zeros again, to keep room on its disk.
        (stored / "kits/server/workspace/reserve").unlink()
        # These logs have this machine's paths, and Muster never reads them.
        for log in [*stored.glob("*.log"), *stored.glob("kits/*/workspace/*.log")]:
            log.unlink()
        files = [file for file in stored.rglob("*") if file.is_file()]
        assert not [file for file in files if any(path.encode() in file.read_bytes() for path in [name, sys.prefix])]
        shutil.copytree(stored, out)


if __name__ == "__main__":
    main(sys.argv[1], pathlib.Path(sys.argv[2]))
