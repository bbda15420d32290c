"""The fixtures that tests/scripts shares."""

import pytest
from postgres import Postgres
from rig import Rig


@pytest.fixture
def rig(program, tmp_path):
    """Makes a federation whose processes have yet to start."""
    made = []

    def make(*arguments, **options):
        made.append(Rig(program, tmp_path / str(len(made)), *arguments, **options))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as running:
        yield running
