import os
import pathlib
import sys

import pytest

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / "interop"), str(TESTS / "upgrade")]

from federation import free_port  # noqa: E402
from steward import Steward  # noqa: E402
from tables import Bench  # noqa: E402

pytest_plugins = ["shared_fixtures"]


@pytest.fixture
def bench(muster, tmp_path):
    return Bench(muster, tmp_path)


@pytest.fixture(scope="session")
def lone_kit(muster, tmp_path_factory):
    """A site's kit, whose server does not run."""
    folder = tmp_path_factory.mktemp("kits")
    (folder / "project.yml").write_text(
        f"name: study\nservers: [{{name: server, hosts: [127.0.0.1], port: {free_port()}}}]\n"
        "sites: [{name: site}]\nadmins: [{name: admin}]\n"
    )
    muster("provision", folder / "project.yml", "--out", folder / "kits")
    return folder / "kits/site"


@pytest.fixture
def steward(muster, lone_kit, bench):
    return Steward(muster, lone_kit, bench)


@pytest.fixture(scope="session")
def heart():
    folder = TESTS.parents[1] / "shared/data/heart"
    if not folder.exists() and "CI" not in os.environ:
        pytest.skip("the heart files are not beside the checkout")
    return folder
