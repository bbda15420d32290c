import pathlib
import sys

import pytest
from trees import job_runner

sys.path.append(str(pathlib.Path(__file__).parents[1] / "interop"))

pytest_plugins = ["shared_fixtures"]


@pytest.fixture
def boost(muster, tmp_path):
    return job_runner(muster, tmp_path)
