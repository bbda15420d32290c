"""A ledger that release 1 began gets a charge for single records, and then meets release 1 again."""

import json
import shutil

import before
from deployment import Deployment
from installation import INPUTS

LEDGER = "workspace/privacy/site-1/ledger.json"
PRIVATE = {
    "name": "private",
    "sites": {"min": 1},
    "data": {"columns": ["age"], "statistics": {"age": [55, 20]}, "classes": ["recovered", "readmitted"]},
    "model": {"type": "torch.mlp", "layers": [1, 2]},
    "server": {"controllers": [{"type": "fedavg", "rounds": 2}]},
    "site": {
        "executors": [
            {"tasks": "train", "type": "torch.trainer", "dataset": "patients", "dp_sgd": {"clip": 1, "epsilon": 1}}
        ]
    },
}


def check_that_release_1_leaves_it_alone(folder, released, current):
    old, new, noised = folder / "old", folder / "new", INPUTS / "jobs/noised"
    before.provision(old, released)
    with Deployment(old, released) as deployment:
        deployment.start("server", "site-1", "site-2")
        deployment.finish(deployment.submit(noised))
    shutil.copytree(old, new)
    first = json.loads((old / "kits/site-1" / LEDGER).read_text())

    (folder / "job").mkdir()
    (folder / "job/job.yml").write_text(json.dumps(PRIVATE))
    with Deployment(new, current) as deployment:
        deployment.start("server", "site-1")
        deployment.finish(deployment.submit(folder / "job"))
    written = (new / "kits/site-1" / LEDGER).read_text()
    second = json.loads(written)
    assert (first["format"], second["format"]) == (1, 2) and second["datasets"]["patients"]["records"]
    assert all(first[part] and first[part].items() <= second[part].items() for part in ["datasets", "jobs"])

    (old / "kits/site-1" / LEDGER).write_text(written)
    with Deployment(old, released) as deployment:
        deployment.start("server", "site-1", "site-2")
        job = deployment.submit(noised)
        status = deployment.await_status(job, lambda status: status["state"] == "failed", "release 1 refuses")
    assert "has format 2" in status["reason"]
    assert (old / "kits/site-1" / LEDGER).read_text() == written
