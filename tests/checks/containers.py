"""Runs the demo's job between containers of the image, under runc, as root: containers.py IMAGE MUSTER SCRATCH.

They share this machine's loopback. Each runs as the image's user, on a read-only root, with no capability.
"""

import json
import pathlib
import shutil
import subprocess
import sys
import tarfile
import urllib.request

sys.path.append(str(pathlib.Path(__file__).parents[1] / "interop"))
from federation import free_port, wait_until  # noqa: E402

image, program, scratch = sys.argv[1], sys.argv[2], pathlib.Path(sys.argv[3])
RUNC = ["runc", "--root", scratch / "state"]


def muster(*arguments):
    return subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.PIPE, cwd=scratch).stdout


def unpack():
    """Returns the image's settings."""
    with tarfile.open(image) as archive:

        def blob(entry):
            return archive.extractfile("blobs/" + entry["digest"].replace(":", "/"))

        manifest = json.load(blob(json.load(archive.extractfile("index.json"))["manifests"][0]))
        for layer in manifest["layers"]:
            with tarfile.open(fileobj=blob(layer)) as files:
                files.extractall(scratch / "root", filter="tar")
        return json.load(blob(manifest["config"]))["config"]


def start(name, settings):
    user, group = map(int, settings["User"].split(":"))
    assert user != 0
    bundle = scratch / "bundles" / name
    folders = {"/kit": scratch / "kits" / name, "/workspace": bundle / "workspace", "/data": scratch / "data" / name}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["chown", "-R", f"{user}:{group}", folder], check=True)
    mounts = [
        {
            "destination": inside,
            "source": str(folder),
            "type": "bind",
            "options": ["bind", "rw" if inside == "/workspace" else "ro"],
        }
        for inside, folder in folders.items()
    ]
    mounts += [
        {"destination": f"/{kind}", "type": fs, "source": fs}
        for kind, fs in [("proc", "proc"), ("tmp", "tmpfs"), ("dev", "tmpfs")]
    ]
    flags = [
        "--kit",
        "/kit",
        "--workspace",
        "/workspace",
        *(["--config", "/data/site.yml"] if name != "server" else []),
    ]
    process = {
        "args": [*settings["Entrypoint"], name.split("-")[0], "start", *flags],
        "env": settings["Env"],
        "cwd": "/",
        "user": {"uid": user, "gid": group},
        "noNewPrivileges": True,
    }
    spec = {
        "ociVersion": "1.0.0",
        "root": {"path": str(scratch / "root"), "readonly": True},
        "process": process,
        "mounts": mounts,
        "linux": {"namespaces": [{"type": kind} for kind in ["mount", "pid", "ipc"]]},
    }
    (bundle / "config.json").write_text(json.dumps(spec))
    with open(bundle / "log", "w") as log:
        return subprocess.Popen([*RUNC, "run", "--bundle", bundle, name], stdout=log, stderr=log)


def main():
    settings, sites, port, metrics = unpack(), [f"site-{number}" for number in range(1, 5)], free_port(), free_port()
    muster("demo", "--out", "demo")
    muster(
        "data",
        "split",
        "demo/by-hand/site.yml",
        "--dataset",
        "fashion",
        "--sites",
        4,
        "--dirichlet",
        0.8,
        "--out",
        "data",
    )
    muster("job", "new", "job", "--from", "fashion-mnist")
    project = {
        "name": "demo",
        "servers": [{"name": "server", "hosts": ["127.0.0.1"], "port": port}],
        "sites": [{"name": site} for site in sites],
        "admins": [{"name": "admin"}],
    }
    (scratch / "project.yml").write_text(json.dumps(project))
    muster("provision", "project.yml", "--out", "kits")
    (scratch / "kits/server/server.yml").write_text(f"metrics_listen: {metrics}")
    containers = {name: start(name, settings) for name in ["server", *sites]}
    try:
        for site in sites:
            probe = [
                *RUNC,
                "exec",
                site,
                "/opt/muster/bin/muster",
                "site",
                "health",
                "--kit",
                "/kit",
                "--workspace",
                "/workspace",
            ]
            wait_until(
                lambda probe=probe: (
                    containers["server"].poll() is not None
                    or subprocess.run(probe, capture_output=True).returncode == 0
                )
            )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{metrics}/health").read() == b"ok\n"
        job = muster("job", "submit", "job", "--wait", "--kit", "kits/admin").decode().strip()
        muster("job", "download", job, "--out", "result", "--kit", "kits/admin")
    except BaseException:
        for name in containers:
            shutil.copyfileobj((scratch / "bundles" / name / "log").open(), sys.stderr)
        raise
    finally:
        for name in containers:
            subprocess.run([*RUNC, "kill", name, "TERM"])
        statuses = [container.wait(30) for container in containers.values()]
    assert statuses == [0] * 5, statuses
    assert (scratch / "result/model.safetensors").read_bytes() == (scratch / "demo/model.safetensors").read_bytes()
    accuracy = json.loads((scratch / "result/summary.json").read_text())["metrics"]["test"]["accuracy"]
    print(f"five containers have trained the demo's model to the byte, with a test accuracy of {accuracy:.4f}")


main()
