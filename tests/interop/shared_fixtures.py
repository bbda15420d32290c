"""The fixtures that tests/scripts shares."""

import os
import pathlib
import re
import subprocess

import pytest
from examples import write_sources


@pytest.fixture(scope="session")
def program():
    return os.environ.get("MUSTER", pathlib.Path(__file__).parents[2] / "build/bin/muster")


@pytest.fixture(scope="session")
def muster(program):
    """Runs the command, and fails the test with its message unless `check` is false."""

    def run(*arguments, check=True, **options):
        ran = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)
        assert not check or ran.returncode == 0, ran.stderr
        return ran

    return run


@pytest.fixture(scope="session")
def fashion(program, tmp_path_factory):
    """The folder of Fashion-MNIST, which the demo has found or fetched by the time that it deals it out."""
    scratch = tmp_path_factory.mktemp("fetch")
    command, environment = [program, "demo", "--out", scratch / "out"], {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as demo:
        assert any(line.startswith(b"Dealing") for line in demo.stderr)
        (config,) = scratch.glob("*/site.yml")
        folder = re.search(r"images: (.*)/train-images", config.read_text())[1]
        demo.terminate()
        demo.communicate(timeout=60)
    return pathlib.Path(folder)


@pytest.fixture(scope="session")
def example_sources(fashion, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    write_sources(fashion, folder)
    return folder
