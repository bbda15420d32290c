import os
import pathlib
import sys

import pytest

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / folder) for folder in ["interop", "operations", "upgrade"]]

pytest.register_assert_rewrite("everything", "outcome")
pytest_plugins = ["rig_fixtures"]


@pytest.fixture(scope="session")
def program():
    return pathlib.Path(os.environ.get("MUSTER", TESTS.parent / "build/bin/muster"))
