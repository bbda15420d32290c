import itertools
import os
import pathlib
import sys

import pytest

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / "interop"), str(TESTS / "operations"), *os.environ["MUSTER_PRIVACY_PEERS"].split(":")]

from one_site import OneSite  # noqa: E402

pytest_plugins = ["shared_fixtures"]


@pytest.fixture
def site(muster, tmp_path):
    folders = (tmp_path / f"run-{number}" for number in itertools.count())
    return lambda: OneSite(muster, next(folders))
