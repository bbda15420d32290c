"""A PostgreSQL server on loopback, from the programs in MUSTER_TEST_POSTGRES."""

import os
import pathlib
import signal
import subprocess

from deployment import PATIENCE, free_ports, run, wait_until


class Postgres:
    def __init__(self, folder):
        self.programs = pathlib.Path(os.environ["MUSTER_TEST_POSTGRES"])
        (self.port,) = free_ports(1)
        self.databases = 0
        # PostgreSQL refuses to run as root. In a user namespace root has another number, and can still read its files.
        as_user = ["unshare", "--map-user=1", "--map-group=1"] if os.geteuid() == 0 else []
        data, password = folder / "data", folder / "password"
        password.write_text("secret")
        login = ["--username=muster", "--auth=scram-sha-256", f"--pwfile={password}"]
        run(*as_user, self.programs / "initdb", "--no-sync", "--locale=C", *login, data)
        command = [
            *as_user,
            self.programs / "postgres",
            "-F",
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        self.log = folder / "log"
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        return run(self.programs / "pg_isready", "--dbname", self.url("postgres"), check=False).returncode == 0

    def url(self, database):
        return f"postgresql://muster:secret@127.0.0.1:{self.port}/{database}"

    def create_database(self, copy_of="template1"):
        """Returns the name of a new database, which is empty by default."""
        wait_until(self._answers, "PostgreSQL answers")
        self.databases += 1
        name = f"test{self.databases}"
        self.execute(self.url("postgres"), f"CREATE DATABASE {name} TEMPLATE {copy_of}")
        return name

    def execute(self, url, command):
        run(self.programs / "psql", url, "--command", command)

    def store(self, database, folder):
        """The flags for a server whose shared folder lies in `folder`."""
        return ["--store", self.url(database), "--blobs", folder / "blobs"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(PATIENCE)
