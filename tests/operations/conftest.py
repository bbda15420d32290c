"""These tests mount small file systems, so they run in a mount namespace of their own: `unshare -rm pytest`."""

import os
import pathlib
import sys

import pytest

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / "interop"), str(TESTS / "upgrade")]


@pytest.fixture(scope="session")
def program():
    return pathlib.Path(os.environ.get("MUSTER", TESTS.parent / "build/bin/muster"))


@pytest.fixture
def rig(program, tmp_path):
    """Makes a federation whose processes have yet to start."""
    from rig import Rig

    made = []

    def make(*arguments, **options):
        made.append(Rig(program, tmp_path / str(len(made)), *arguments, **options))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    from postgres import Postgres

    with Postgres(tmp_path_factory.mktemp("postgres")) as running:
        yield running
