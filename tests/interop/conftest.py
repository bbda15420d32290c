import functools
import http.server
import os
import pathlib
import subprocess
import threading

import pytest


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


@pytest.fixture
def stand_in(tmp_path):
    """A folder, and the loopback address that serves it."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
