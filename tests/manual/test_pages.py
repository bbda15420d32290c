"""The manual's links, and the pages that are generated."""

import os
import pathlib
import shutil
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[2]


def build_site(root, out):
    command = [sys.executable, "-B", "-m", "mkdocs", "build", "--config-file", root / "mkdocs.yml", "--site-dir", out]
    return subprocess.run(command, capture_output=True, text=True)


def test_every_link_leads_to_its_file_and_heading_and_every_page_is_in_the_index(tmp_path):
    built = build_site(ROOT, tmp_path)
    assert built.returncode == 0, built.stderr


@pytest.mark.parametrize(
    ("page", "text", "named"),
    [
        ("docs/other.md", "[a](#no-such-heading)", "no-such-heading"),
        ("README.md", "[a](docs/other.md#gone)", "gone"),
        ("docs/other.md", "[a](../jobs/gone.py)", "gone.py"),
        ("docs/stray.md", "# A page that the index lacks", "stray.md"),
    ],
)
def test_a_broken_link_or_a_stray_page_fails_the_build(tmp_path, page, text, named):
    shutil.copytree(ROOT / "tools/manual", tmp_path / "tools/manual")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    (tmp_path / "docs").mkdir()
    index = "# Index\n\n## Pages\n\n| [Other](other.md) |"
    for path, contents in {
        "README.md": "# Hello",
        "docs/index.md": index,
        "docs/other.md": "# Other",
        page: text,
    }.items():
        (tmp_path / path).write_text(contents)
    built = build_site(tmp_path, tmp_path / "site")
    assert built.returncode != 0
    assert built.stderr.count("WARNING") == 1
    assert named in built.stderr.partition("WARNING")[2]


def test_the_generated_reference_is_that_of_this_build(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/manual/reference.py", os.environ["MUSTER"], tmp_path], check=True)
    fresh, kept = (
        {page.name: page.read_text() for page in one.iterdir()} for one in (tmp_path, ROOT / "docs/reference")
    )
    assert "### muster job submit" in fresh["commands.md"]
    assert fresh == kept, "run `./dev docs`"
