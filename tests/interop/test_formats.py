"""Files and connections, with other implementations at the far end."""

import http.client
import json
import socket
import ssl
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

DTYPES = [
    torch.float64,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.int64,
    torch.int32,
    torch.int16,
    torch.int8,
    torch.uint8,
    torch.bool,
]


def test_every_dtype_is_averaged_as_pytorch_does_it_in_float64(muster, tmp_path):
    torch.manual_seed(1)
    shapes = {"matrix": (3, 5), "scalar": (), "empty": (0, 2)}
    models = [
        {
            f"{name} {dtype}": torch.randint(2 if dtype == torch.bool else 100, shape).to(dtype)
            for dtype in DTYPES
            for name, shape in shapes.items()
        }
        for _ in range(2)
    ]
    for index, model in enumerate(models):
        save_file(model, tmp_path / str(index), metadata={"format": "pt"})
    muster("aggregate", "--rule", "average", "--weights", "1,3", "--out", "mean", "0", "1", cwd=tmp_path)
    mean = load_file(tmp_path / "mean")
    assert mean.keys() == models[0].keys()
    for name, first in models[0].items():
        exact = (first.double() + 3 * models[1][name].double()) / 4
        torch.testing.assert_close(
            mean[name], (exact if first.is_floating_point() else exact.round()).to(first.dtype), rtol=0, atol=0
        )


def test_the_cnn_loads_into_the_documented_sequential(muster, tmp_path):
    muster("job", "new", tmp_path / "job", "--from", "hello")
    muster(
        "simulate",
        tmp_path / "job",
        "--sites",
        1,
        "--out",
        tmp_path / "out",
        "--set",
        "model={type: torch.cnn, hidden: [8]}",
    )
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 8), nn.ReLU(), nn.Linear(8, 10)),
    )
    network.load_state_dict(load_file(tmp_path / "out/model.safetensors"), strict=True)
    assert network[0].weight.mean().item() == pytest.approx(3, abs=0.05)


@pytest.fixture
def call(program, muster, tmp_path):
    """Lists a running server's jobs with Python's own HTTP and TLS."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "project.yml").write_text(
        f"name: p\nservers: [{{name: server, hosts: [localhost], port: {port}}}]\nadmins: [{{name: admin}}]"
    )
    muster("provision", "project.yml", "--out", ".", cwd=tmp_path)

    def request(certificate=True, version=ssl.TLSVersion.TLSv1_3, headers=None):
        context = ssl.create_default_context(cafile=tmp_path / "admin/ca.pem")
        context.maximum_version = version
        if certificate:
            context.load_cert_chain(tmp_path / "admin/cert.pem", tmp_path / "admin/key.pem")
        connection = http.client.HTTPSConnection("localhost", port, context=context, timeout=60)
        connection.request("POST", "/v1/admin/jobs", headers={"Muster-Protocol": "2"} if headers is None else headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    with subprocess.Popen([program, "server", "start", "--kit", tmp_path / "server"], stderr=subprocess.PIPE) as server:
        try:
            assert b"serving" in server.stderr.readline()
            yield request
        finally:
            server.terminate()


def test_the_server_needs_a_certificate_and_tls_1_3(call):
    status, body = call()
    assert (status, json.loads(body)) == (200, [])
    with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
        call(certificate=False)
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        call(version=ssl.TLSVersion.TLSv1_2)


def test_a_protocol_mismatch_names_both_versions(call):
    assert call(headers={"Muster-Protocol": "7"}) == (
        400,
        "the client speaks protocol version 7, but the server speaks version 2; upgrade the older one",
    )


def test_a_request_without_a_protocol_version_is_refused(call):
    assert call(headers={}) == (400, "the client sent no Muster-Protocol header, so it is not Muster")
