"""Starts jobs under the program in MUSTER_RELEASED, and ends them under that in MUSTER. See `./dev check-upgrade`."""

import contextlib
import os
import shutil

import before
import new_defaults
import pytest
import record_ledger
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


def test_a_job_that_a_new_default_would_change_is_paused_with_the_reason(released, current, tmp_path):
    new_defaults.check_that_they_are_paused(tmp_path, released, current)


def test_a_sweep_goes_on_unless_its_data_have_changed(released, current, tmp_path):
    new_defaults.check_that_a_sweep_goes_on_with_the_same_data(tmp_path, released, current)


def test_release_1_refuses_a_ledger_with_charges_for_single_records(released, current, tmp_path):
    record_ledger.check_that_release_1_leaves_it_alone(tmp_path, released, current)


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
