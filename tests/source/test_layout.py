"""Holds the source to three rules: only components know components by name, a site has one way out, and no folder is
a heap."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
COMPONENT_FOLDERS = (
    *("runtime/controllers", "runtime/aggregators", "runtime/models", "runtime/scripts"),
    "apps/plugin_template",
)

# These names are everyday words too, so they count only where they stand alone or as a type in YAML.
EVERYDAY = {
    *("average", "clip", "csv", "evaluate", "exclude", "file", "files", "images", "masks", "median", "parquet"),
    *("percentile", "python", "safetensors", "script", "shift", "statistics", "train", "zeros", "postgresql"),
    *("analysis", "describe"),
}

# Where such a word means something else.
OTHER_MEANINGS = {
    "runtime/core/learning/data_spec.cpp": {"statistics": "a key of job.yml"},
    "runtime/server/results/result_folder.cpp": {"file": "a model's key", "statistics": "a key of inference.json"},
    "runtime/core/learning/held_out_dataset.cpp": {"train": "a split"},
    "runtime/server/results/model_files.cpp": {"file": "a model's key"},
    "runtime/core/learning/dataset_json.cpp": {"train": "a split"},
    "runtime/core/learning/holdout.cpp": {"train": "a split"},
    "runtime/core/plugins/kept_builds.cpp": {"file": "a key of its JSON"},
    "runtime/core/plugins/own_options.cpp": {"file": "where a secret comes from"},
    "runtime/core/job/resources.cpp": {"python": "a key of site.yml and server.yml"},
    "runtime/site/site_config.cpp": {"train": "a split"},
    "runtime/site/worker/dataset_watch.cpp": {"train": "a split"},
    "runtime/site/site_policy.cpp": {"masks": "those of secure aggregation", "baseline": "a site's own model"},
    "runtime/core/job/job_check.cpp": {"file": "a model's key"},
    "runtime/core/learning/scoring.cpp": {"baseline": "a site's own model"},
    "runtime/site/release/task_scope.cpp": {"train": "a split"},
    "apps/report/result_files.cpp": {"train": "a group of metrics"},
    "apps/report/scores.cpp": {"train": "a split"},
    "apps/report/analyses.cpp": {"median": "a survival time"},
    "apps/steward/steward.cpp": {"files": "a key of its JSON"},
    "apps/dashboard/site_page.cpp": {"file": "a call of its page", "masks": "those of secure aggregation"},
    "apps/commands/site_approval_commands.cpp": {"files": "a key of its JSON"},
    "apps/commands/aggregate_command.cpp": {"files": "an argument"},
    "apps/commands/cert_commands.cpp": {"file": "a key of its JSON"},
    "apps/commands/job_check_command.cpp": {"files": "a key of its JSON"},
    "apps/commands/site_inspect_command.cpp": {"files": "a heading"},
    "apps/data/data_split.cpp": {"train": "a split", "python": "a key of site.yml", "file": "a secret's"},
    "apps/sweep/sweep_command.cpp": {"file": "an argument"},
    "apps/commands/schema_command.cpp": {"file": "an argument"},
    "apps/zip.cpp": {"safetensors": "a file's ending"},
    "apps/terminal/job_progress.cpp": {"train": "a group of metrics"},
}

# Commands that use built-in components as a user would, by writing an entry or an example that names one.
USERS = {
    "apps/commands/aggregate_command.cpp": {"average"},
    "provisioning/provision.cpp": {"idx"},
    "apps/commands/components_command.cpp": {"fedavg"},
    "apps/predict/input_entry.cpp": {
        "cifar10",
        "csv",
        "idx",
        "images",
        "libsvm",
        "npy",
        "parquet",
        "safetensors",
        "xlsx",
        "postgresql",
        "npz",
    },
    "apps/data/entry_draft.cpp": {"csv", "train"},
    "apps/predict/trained_model.cpp": {"statistics", "torch."},
    "apps/commands/site_check_command.cpp": {"torch."},
    "apps/steward/rehearsal.cpp": {"files", "train"},
    "apps/commands/simulate_command.cpp": {"from_site"},
    "apps/demo/demo_command.cpp": {"torch."},
    "apps/demo/study_exports.cpp": {"csv"},
    "apps/demo/fashion_mnist.cpp": {"files", "idx", "images", "train"},
}


@pytest.fixture(scope="module")
def built_in():
    """The types that the program lists, and the tasks of the example jobs. A family is one name, as in "torch."."""
    listed = subprocess.run([os.environ["MUSTER"], "components", "--json"], capture_output=True, check=True).stdout
    names = {entry["type"] for entry in json.loads(listed)}
    for job in ROOT.glob("jobs/*/job.yml"):
        for tasks in re.findall(r"tasks: (\[.*?\]|[^,}\n]+)", job.read_text()):
            names.update(re.findall(r"[a-z][\w.]+", tasks))
    return {re.sub(r"\..*", ".", name) for name in names}


def names_in(source, built_in):
    """The built-in names in the string literals of C++ source."""
    tokens = re.findall(r'''^#include.*|//.*|\'(?:[^\'\\\n]|\\.)\'|R"\((?s:.*?)\)"|"(?:[^"\\\n]|\\.)*"''', source, re.M)
    texts = [token.removeprefix("R").strip('"') for token in tokens if token.endswith('"') and token[0] in '"R']
    found = set()
    for name in built_in:
        word = re.escape(name) + ("" if name.endswith(".") else r"(?!\w)")
        pattern = rf"^{word}$|(type|format|tasks): \[?{word}(?!\])" if name in EVERYDAY else rf"(?<![\w]){word}"
        if any(re.search(pattern, text) for text in texts):
            found.add(name)
    return found


def test_the_check_finds_a_name_however_it_is_used(built_in):
    for source, name in [
        ('if (entry.type() == "boosting")', "boosting"),
        ('type.starts_with("torch.")', "torch."),
        ('parse_yaml("type: average", "")', "average"),
        ('refuse("add gaussian_dp to the job")', "gaussian_dp"),
        ('executor("train")', "train"),
        ('task == "boost.histograms"', "boost."),
    ]:
        assert names_in(source, built_in) == {name}
    assert not names_in('// as in "fedavg"\nError("cannot read the file");', built_in)


def test_no_code_outside_the_component_folders_names_a_built_in(built_in):
    found = {}
    for path in (path for top in ("runtime", "provisioning", "apps") for path in (ROOT / top).rglob("*.[ch]pp")):
        name = path.relative_to(ROOT).as_posix()
        if not name.startswith(COMPONENT_FOLDERS) and (names := names_in(path.read_text(), built_in)):
            found[name] = names
    allowed = {name: {*OTHER_MEANINGS.get(name, ()), *USERS.get(name, ())} for name in {*OTHER_MEANINGS, *USERS}}
    assert found == allowed, (
        "declare a trait instead (muster/traits.hpp), or drop an exception that is no longer needed"
    )


# What it takes to write a message with a site's data in it, or to send one.
WAYS_OUT = r"proto::Result\b|\bAnswer\b|\bCleared\b|route::(result|report)\b|\.deliver\(|\badd_(points|lines|answers)\("


def ways_out_in(source):
    return re.search(WAYS_OUT, re.sub(r"//.*", "", source)) is not None


def test_only_the_release_folder_writes_or_sends_what_leaves_a_site():
    for source in ["proto::Result message;", "client_->call(route::report, {bytes});", "*report.add_lines() = line;"]:
        assert ways_out_in(source)
    paths = list((ROOT / "runtime/site").rglob("*.[ch]pp"))
    assert {path.parent.name for path in paths if ways_out_in(path.read_text())} == {"release"}
    # A component can reach neither the wire's messages nor a channel, since it sees only the public headers.
    for path in (ROOT / "runtime/include").rglob("*.hpp"):
        assert not re.search(r'#include "', path.read_text()), path


def test_no_source_folder_has_more_than_30_files():
    tops = ("runtime", "executors", "filters", "provisioning", "apps", "python", "tests", "tools")
    files = (
        path for top in tops for path in (ROOT / top).rglob("*") if path.suffix in {".cpp", ".hpp", ".proto", ".py"}
    )
    assert {str(folder): count for folder, count in Counter(path.parent for path in files).items() if count > 30} == {}
