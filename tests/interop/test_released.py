"""What users stored with release 1 opens whole, and what its manual shows still runs.

The checks are those of `./dev check-upgrade`. Here they start from fixtures, so release 1 need not be built.
"""

import contextlib
import http.client
import pathlib
import re
import shutil
import ssl
import sys
import threading

import pytest

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "upgrade"))
pytest.register_assert_rewrite("after", "manual")

from after import UpgradeChecks  # noqa: E402
from deployment import Deployment  # noqa: E402
from installation import INPUTS, install  # noqa: E402
from manual import ManualChecks  # noqa: E402

# A Protobuf message of release 1, with max_jobs 2, version "0.1.0", first true and instance 1.
FIRST_HEARTBEAT = b"\x18\x02\x22\x050.1.0\x28\x01\x38\x01"


def send_heartbeats(kit, stop):
    """Does all that a site of release 1 does while the server refuses it, which is to try again, at last every 5 s."""
    tls = ssl.create_default_context(cafile=kit / "ca.pem")
    tls.load_cert_chain(kit / "cert.pem", kit / "key.pem")
    port = int(re.search(r"port: (\d+)", (kit / "kit.yml").read_text())[1])
    headers = {"Muster-Protocol": "1", "Muster-Control": str(len(FIRST_HEARTBEAT))}
    while not stop.is_set():
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, context=tls, timeout=60)) as connection:
            connection.request("POST", "/v1/site/heartbeat", FIRST_HEARTBEAT, headers)
            connection.getresponse().read()
        stop.wait(5)


@pytest.fixture(scope="session")
def installation(program, tmp_path_factory):
    return install(program, tmp_path_factory.mktemp("installation"))


class TestWhatRelease1Stored(UpgradeChecks):
    @pytest.fixture
    def stored(self):
        return INPUTS / "stored"

    @pytest.fixture
    def deployment(self, stored, installation, tmp_path):
        shutil.copytree(stored / "kits", tmp_path / "kits")
        with Deployment(tmp_path, installation) as deployment:
            yield deployment

    @pytest.fixture
    def release_1_site(self, deployment):
        @contextlib.contextmanager
        def standing_in(name):
            stop = threading.Event()
            sender = threading.Thread(target=send_heartbeats, args=(deployment.kit(name), stop))
            sender.start()
            try:
                yield
            finally:
                stop.set()
                sender.join()

        return standing_in


class TestTheManualOfRelease1(ManualChecks):
    pass
