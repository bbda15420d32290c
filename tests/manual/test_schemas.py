"""`muster schema` must accept the files that Muster accepts, and mark a slip, under a validator such as editors use."""

import copy
import functools
import json
import os
import pathlib
import re
import subprocess

import jsonschema
import pytest
from ruamel.yaml import YAML

ROOT = pathlib.Path(__file__).parents[2]
KINDS = ["job", "site", "server", "edge", "project"]


@functools.cache
def validator(kind, *flags):
    printed = subprocess.run([os.environ["MUSTER"], "schema", kind, *flags], capture_output=True, check=True).stdout
    jsonschema.Draft7Validator.check_schema(json.loads(printed))
    return jsonschema.Draft7Validator(json.loads(printed))


def errors(kind, settings, *flags):
    return [f"{error.json_path}: {error.message:.300}" for error in validator(kind, *flags).iter_errors(settings)]


def parse(text):
    """As JSON would have it, where a key is always text."""
    return json.loads(json.dumps(YAML(typ="safe").load(text), default=str))


def files_of(kind):
    folders = ["jobs", "deploy", "apps", "tests/released"]
    files = [file for folder in folders for file in sorted((ROOT / folder).rglob(f"*{kind}.yml"))]
    return [file for file in files if not {"stored", "result", "kits", "kubernetes"} & set(file.parts)]


def examples_of(kind):
    """The manual's blocks that begin with the name of such a file, or that a tutorial writes into one."""
    start = rf"(?:```yaml\n# \S*\b{kind}\.yml.*|cat >+ ?\S*\b{kind}\.yml <<'?EOF'?)\n"
    for page in sorted((ROOT / "docs").rglob("*.md")):
        for block in re.findall(start + r"((?s:.*?))^ *(?:```|EOF)", page.read_text(), re.MULTILINE):
            yield page, block


@pytest.mark.parametrize("kind", KINDS)
def test_each_file_of_the_repository_and_each_example_of_the_manual_is_accepted(kind):
    texts = [*((file, file.read_text()) for file in files_of(kind)), *examples_of(kind)]
    assert texts
    assert [(str(file), found) for file, text in texts if (found := errors(kind, parse(text)))] == []


def paths_of_keys(settings, path=()):
    children = settings.items() if isinstance(settings, dict) else enumerate(settings)
    for key, value in children:
        if isinstance(key, str):
            yield (*path, key)
        if isinstance(value, dict | list):
            yield from paths_of_keys(value, (*path, key))


@pytest.mark.parametrize("example", ["fashion-mnist", "private-records", "diloco"])
def test_a_misspelt_key_is_marked_at_any_depth(example):
    job = parse((ROOT / "jobs" / example / "job.yml").read_text())
    # With no type, an entry may be one that a machine's `components` complete.
    for *parents, key in (path for path in paths_of_keys(job) if path[-1] != "type"):
        misspelt = copy.deepcopy(job)
        parent = functools.reduce(lambda settings, step: settings[step], parents, misspelt)
        parent[key + "x"] = parent.pop(key)
        assert errors("job", misspelt), (*parents, key)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("job", "server: {controllers: [{type: fedavg, rounds: 0}]}"),
        ("job", "server: {controllers: [{type: fedavg, select: first}]}"),
        ("job", "server: {controllers: [{type: fedavg, grace: 30}]}"),
        ("job", "server: {controllers: [{type: fedavg, aggregator: {type: krum, g: 1}}]}"),
        ("site", "policy: {aproval: manual}"),
        ("site", "datasets: {heart: {format: csv, columns: {age: {form: Alter}}}}"),
        ("server", "policy: {job_cod: allow}"),
        ("project", "admins: [{name: ada, role: boss}]"),
    ],
)
def test_a_wrong_key_or_value_is_marked(kind, text):
    assert errors(kind, parse(text))


def test_both_names_of_a_boosting_parameter_are_accepted():
    for key in ["eta", "learning_rate", "reg_lambda", "reg_alpha", "min_split_loss"]:
        assert not errors("job", {"server": {"controllers": [{"type": "boosting", "params": {key: 0.1}}]}})


def test_a_plugins_options_are_known_once_it_is_loaded():
    plugin = pathlib.Path(os.environ["MUSTER"]).parents[1] / "tests/builds/1.1.0"
    right, wrong = ({"site": {"executors": [{"type": "acme.train", key: 0.5}]}} for key in ["factor", "factr"])
    assert not errors("job", wrong)
    assert errors("job", wrong, "--plugins", plugin) and not errors("job", right, "--plugins", plugin)
