"""Backups of a server that is running, and databases that are set up oddly or freeze."""

import os
import shutil
import signal
import subprocess

import pytest
from federation import wait_until
from rig import job

STATEFUL = {"compression": {"results": {"type": "sparsify", "keep": 0.5}}}


def back_up(federation):
    file = federation.folder / f"backup-{next(federation.numbers)}"
    federation.admin("server", "backup", "--out", file, *federation.store, who="server")
    return file


def lose_servers(federation):
    for server in federation.servers:
        federation.stop(server)
        shutil.rmtree(federation.workspace(server))


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_backup_from_mid_job_ends_that_job_with_the_same_bytes_on_an_empty_machine(rig, request, tmp_path, database):
    def new_store(name):
        postgres = request.getfixturevalue("postgres") if database != "sqlite" else None
        return postgres.store(postgres.create_database(), tmp_path / name) if postgres else []

    federation = rig(3, store=new_store("first")).start_all()
    name = federation.submit(job(2, rounds=300, delay=2, values=50_000, controller={"checkpoints": {"keep": 1}}))
    federation.at_round(name, 5)
    backup = back_up(federation)
    assert federation.status(name)["state"] == "running"
    model, site = federation.model(name), federation.workspace("site-1")
    federation.admin("cert", "revoke", "site-3")
    wait_until(lambda: (site / "revocations.pem").exists() and (site / "jobs" / name / "ended").exists())
    lose_servers(federation)

    federation.store = new_store("second")
    said = federation.admin("server", "restore", backup, *federation.store, who="server")
    assert name in said and "running at round" in said
    for server in federation.servers:
        federation.start(server)
    assert federation.model(name) == model
    assert federation.site_states()["site-3"] == "revoked"
    wait_until((site / "results" / name).exists)
    assert len(list(site.glob(f"results/{name}.superseded-*"))) == 1
    wait_until(lambda: federation.run("site", "forget", name, who="site-1").returncode == 0)
    assert list(site.glob("results/*")) == []


@pytest.mark.parametrize("how", ["moved past it", "has forgotten this job"])
def test_a_site_that_has_moved_past_the_backup_is_named_with_what_to_do(rig, how):
    federation = rig().start_all()
    name = federation.submit(job(rounds=40, delay=20, values=100, **STATEFUL))
    federation.at_round(name, 2)
    backup = back_up(federation)
    wait_until((federation.workspace("site-1") / "jobs" / name / "ended").exists)
    if "forgotten" in how:
        federation.admin("site", "forget", name, who="site-1")
    lose_servers(federation)
    federation.admin("server", "restore", backup, who="server")
    federation.start("server")
    reason = federation.until(name, lambda status: status["state"] == "failed")["reason"]
    assert reason.startswith("site-1") and how in reason and "muster job clone" in reason


def test_a_restore_says_what_it_would_undo_and_keeps_what_was_there(rig):
    federation = rig(2).start_all()
    backup = back_up(federation)
    later = federation.submit(job())
    federation.result(later)
    federation.admin("site", "disable", "site-2")
    federation.admin("cert", "revoke", "member", "--force")
    assert "another server is using" in federation.run("server", "restore", backup, who="server").stderr
    for name in federation.names:
        federation.stop(name)
    refused = federation.run("server", "restore", backup, who="server")
    assert refused.returncode == 2 and f"{later}  study  completed at round 3  gone" in refused.stdout
    federation.admin("server", "restore", backup, "--overwrite", who="server")
    federation.start("server")
    assert later not in federation.admin("job", "list") and federation.site_states()["site-2"] == "disabled"
    assert "revoked" in federation.run("job", "list", who="member").stderr
    assert len(list(federation.workspace("server").glob(f"before-restore-*/jobs/{later}"))) == 1

    assert "exists" in federation.run("server", "backup", "--out", backup, who="server").stderr
    astray = federation.run("server", "restore", backup, "--workspace", federation.workspace("site-1"), who="server")
    assert "workspace of a site" in astray.stderr
    assert "another authority" in rig().run("server", "restore", backup, who="server").stderr
    backup.write_bytes(backup.read_bytes()[:5000])
    assert "is cut short" in federation.run("server", "restore", backup, who="server").stderr


def psql(postgres, database, statement):
    command = [postgres.programs / "psql", "-At", postgres.url(database), "--command", statement]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


@pytest.mark.parametrize("setting", ["idle_session_timeout = '300ms'", "bytea_output = 'escape'"])
def test_a_databases_own_settings_do_not_matter(rig, postgres, tmp_path, setting):
    database = postgres.create_database()
    psql(postgres, database, f"ALTER DATABASE {database} SET {setting}")
    federation = rig(store=postgres.store(database, tmp_path)).start_all()
    federation.result(federation.submit(job(delay=600)))
    assert "".join(map(federation.log, federation.servers)).count("leading, with lease") == 1


def test_a_standby_that_comes_first_in_the_url_is_passed_over(rig, postgres, tmp_path):
    from postgres import Postgres

    database = postgres.create_database()
    (tmp_path / "standby").mkdir()
    with Postgres(tmp_path / "standby") as standby:
        standby.create_database()
        psql(standby, "postgres", f"CREATE DATABASE {database}_copy")
        psql(standby, "postgres", "DROP DATABASE test1")
        psql(standby, "postgres", f"ALTER DATABASE {database}_copy RENAME TO {database}")
        psql(standby, "postgres", f"ALTER DATABASE {database} SET default_transaction_read_only = on")
        url = postgres.url(database).replace("@", f"@127.0.0.1:{standby.port},")
        federation = rig(store=["--store", url, "--blobs", tmp_path / "blobs"]).start_all()
        federation.result(federation.submit(job()))


def test_a_frozen_backend_is_named_and_left(rig, postgres, tmp_path):
    database = postgres.create_database()
    federation = rig(store=postgres.store(database, tmp_path))
    federation.start("server"), federation.start("site-1")
    name = federation.submit(job(rounds=30, delay=30))
    federation.at_round(name, 1)
    backends = psql(postgres, "postgres", f"SELECT pid FROM pg_stat_activity WHERE datname = '{database}'")
    try:
        for backend in backends:
            os.kill(int(backend), signal.SIGSTOP)
        wait_until(lambda: "it has not answered for 15s" in federation.log("server"))
    finally:
        for backend in backends:
            os.kill(int(backend), signal.SIGCONT)
    assert len(federation.attempts(name)) == 30
