"""Writes three sites for the example `lora`, each with English text on one topic: make_topics.py FOLDER

The text is the documentation inside this Python's own standard library, so nothing is downloaded.
"""

import ast
import pathlib
import sys

TOPICS = {
    "numbers": ["statistics", "fractions", "random", "numbers", "_pydecimal"],
    "networks": ["http.client", "http.server", "smtplib", "ftplib", "imaplib", "socket", "ipaddress"],
    "files": ["shutil", "tarfile", "tempfile", "os", "gzip", "filecmp", "_pyio"],
}
HELD_OUT = 12
SITE = """datasets:
  text: {format: files, train: train.txt, val: val.txt}
policy: {job_code: allow}
"""


def paragraphs(module: str) -> list[str]:

    file = pathlib.Path(ast.__file__).parent.joinpath(*module.split(".")).with_suffix(".py")
    nodes = ast.walk(ast.parse(file.read_bytes()))
    texts = [ast.get_docstring(node) or "" for node in nodes if isinstance(node, (ast.FunctionDef, ast.ClassDef))]
    parts = [" ".join(part.split()) for text in texts for part in text.split("\n\n")]
    return [part for part in parts if len(part) > 100 and ">>>" not in part]


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for number, (topic, modules) in enumerate(TOPICS.items(), 1):
        site = pathlib.Path(sys.argv[1], f"site-{number}")
        site.mkdir(parents=True)
        found = list(dict.fromkeys(part for module in modules for part in paragraphs(module)))
        held_out = found[:: len(found) // HELD_OUT][:HELD_OUT]
        (site / "val.txt").write_text("\n".join(held_out), "utf-8")
        (site / "train.txt").write_text("\n".join(part for part in found if part not in held_out), "utf-8")
        (site / "site.yml").write_text(f"# Text on {topic}.\n{SITE}")


if __name__ == "__main__":
    main()
