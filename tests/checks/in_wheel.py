"""What an installed wheel must do beyond its demo. `./dev check-packages` runs this with that environment's Python."""

import json
import pathlib
import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np
from muster.admin import MusterError, Session, check, simulate

PROGRAM = pathlib.Path(sys.executable).with_name("muster")


def muster(*arguments):
    subprocess.run([PROGRAM, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def write(path, contents):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(path).write_text(contents if isinstance(contents, str) else json.dumps(contents))


def a_federation_with_an_edge_gives_the_simulations_model():
    muster("job", "new", "job", "--from", "python-strategy")
    project = {
        "name": "wheel",
        "servers": [{"name": "server", "hosts": ["127.0.0.1"], "port": free_port()}],
        "edges": [{"name": "edge", "hosts": ["127.0.0.1"], "port": free_port()}],
        "sites": [{"name": "site-1"}, {"name": "site-2", "via": "edge"}],
        "admins": [{"name": "admin"}],
    }
    write("project.yml", project)
    muster("provision", "project.yml", "--out", "kits")
    processes = []
    try:
        for name in ["server", "edge", "site-1", "site-2"]:
            kind = name.split("-")[0]
            if kind != "edge":
                write(f"kits/{name}/{kind}.yml", {"policy": {"job_code": [check("job").code["digest"]]}})
            command = [PROGRAM, kind, "start", "--kit", f"kits/{name}"]
            processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        time.sleep(2)
        result = Session("kits/admin").submit("job", set={"sites.min": 2}).wait(60)
        expected = simulate("job", sites=2).model()
        assert all(np.array_equal(values, expected[name]) for name, values in result.model().items())
        processes.append(subprocess.Popen([PROGRAM, "dashboard", "--kit", "kits/admin"], stdout=subprocess.PIPE))
        url = processes[-1].stdout.readline().split()[-1].decode()
        assert b"<html" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def trees_learn_from_a_csv_file():
    rows = "".join(f"{number % 10 / 4},{int(number % 10 >= 5)}\n" for number in range(100))
    write("sites/site-1/rows.csv", "x,y\n" + rows)
    write("sites/site-1/site.yml", {"datasets": {"rows": {"format": "csv", "train": "rows.csv", "label": "y"}}})
    job = {
        "name": "trees",
        "data": {"classes": ["0", "1"]},
        "server": {"controllers": [{"type": "boosting", "rounds": 3, "params": {"objective": "binary:logistic"}}]},
        "site": {"executors": [{"tasks": ["boost.*"], "type": "boosting", "dataset": "rows"}]},
    }
    write("trees/job.yml", job)
    assert (simulate("trees", sites="sites", out="forest").folder / "model.json").exists()


def every_hospitals_export_is_read():
    exports = pathlib.Path("exports")
    if not exports.exists():
        return print("skipped: the heart files are not beside the checkout")
    for name, rows in {"cleveland.csv": 303, "budapest.csv": 294, "zurich.csv": 123, "longbeach.xlsx": 200}.items():
        flags = ["--set", "encoding=windows-1252"] if name == "zurich.csv" else []
        command = [PROGRAM, "data", "columns", exports / name, "--set", "where=thal IS NULL OR thal <> 'x'", *flags]
        assert f": {rows} rows read" in subprocess.check_output(command, text=True)


def the_study_runs():
    assert "Hazard ratio" in subprocess.check_output([PROGRAM, "demo", "--study", "--out", "study"], text=True)


def a_job_for_libtorch_names_the_package_that_has_it():
    muster("job", "new", "network", "--from", "fashion-mnist")
    try:
        simulate("network", sites=4)
    except MusterError as error:
        assert "the conda package muster and the tarball have it" in str(error), error
    else:
        raise AssertionError("it has run")


for one in [
    a_federation_with_an_edge_gives_the_simulations_model,
    trees_learn_from_a_csv_file,
    every_hospitals_export_is_read,
    the_study_runs,
    a_job_for_libtorch_names_the_package_that_has_it,
]:
    one()
    print("ok:", one.__name__.replace("_", " "))
