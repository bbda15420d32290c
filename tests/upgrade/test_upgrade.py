"""Starts jobs under the program in MUSTER_RELEASED, and ends them under that in MUSTER. See `./dev check-upgrade`."""

import contextlib
import os
import shutil

import before
import pytest
from after import UpgradeChecks
from deployment import Deployment
from installation import install
from postgres import Postgres


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return install(os.environ["MUSTER_RELEASED"], tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def current(tmp_path_factory):
    return install(os.environ["MUSTER"], tmp_path_factory.mktemp("current"))


@pytest.fixture
def release_1_site(deployment, released):
    @contextlib.contextmanager
    def running(name):
        deployment.launch(name, released)
        yield
        deployment.stop(name)

    return running


class TestOnSqlite(UpgradeChecks):
    @pytest.fixture(scope="class")
    @classmethod
    def stored(cls, released, tmp_path_factory):
        folder = tmp_path_factory.mktemp("stored")
        before.record(folder, tmp_path_factory.mktemp("scratch"), released)
        return folder

    @pytest.fixture
    def deployment(self, stored, current, tmp_path):
        with Deployment(shutil.copytree(stored, tmp_path / "copy"), current) as deployment:
            yield deployment


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def stored_database(postgres):
    return postgres.create_database()


class TestOnPostgres(UpgradeChecks):
    @pytest.fixture(scope="class")
    @classmethod
    def stored(cls, released, postgres, stored_database, tmp_path_factory):
        folder = tmp_path_factory.mktemp("stored")
        before.record(folder, tmp_path_factory.mktemp("scratch"), released, postgres.store(stored_database, folder))
        return folder

    @pytest.fixture
    def deployment(self, stored, current, postgres, stored_database, tmp_path):
        folder = shutil.copytree(stored, tmp_path / "copy")
        store = postgres.store(postgres.create_database(copy_of=stored_database), folder)
        with Deployment(folder, current, store) as deployment:
            yield deployment
