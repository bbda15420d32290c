"""These tests mount small file systems, so they run in a mount namespace of their own: `unshare -rm pytest`."""

import os
import pathlib
import sys

import pytest

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / "interop"), str(TESTS / "operations"), str(TESTS / "upgrade")]

pytest_plugins = ["rig_fixtures"]


@pytest.fixture(scope="session")
def program():
    return pathlib.Path(os.environ.get("MUSTER", TESTS.parent / "build/bin/muster"))
