"""Looks for what would stop a script on this machine, without running any of the job's code."""

from __future__ import annotations

import ast
import operator
import os
import platform
import re
import sys
from collections.abc import Iterator
from importlib import metadata, util
from typing import Any

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


def numbers_of(version: str) -> list[int]:
    """2.4.0rc1+cpu counts as 2.4.0."""
    leading = re.match(r"\d+(\.\d+)*", version)
    return [int(part) for part in leading[0].split(".")] if leading else []


def meets(version: str, sign: str, bound: str) -> bool:
    has, wanted = numbers_of(version), numbers_of(bound)
    if sign == "~=":
        return meets(version, ">=", bound) and meets(version, "==", ".".join(map(str, wanted[:-1])) + ".*")
    width = len(wanted) if bound.endswith("*") else max(len(has), len(wanted))
    return bool(COMPARISONS[sign]((has + [0] * width)[:width], (wanted + [0] * width)[:width]))


def unmet(requirement: str) -> str:
    """Why this machine does not meet it. Empty if it does."""
    parts = re.fullmatch(
        r"([\w.-]+)(?:\[[\w,.-]*\])?((?:(?:[=!<>~]=|[<>])\d[\w.*+]*,?)*)", requirement.replace(" ", "")
    )
    if parts is None:
        return f'"{requirement}" under "requires" must be a package and its versions, as in "torch>=2.4,<3"'
    try:
        version = platform.python_version() if parts[1] == "python" else metadata.version(parts[1])
    except metadata.PackageNotFoundError:
        return f"the job requires {requirement}, which is not installed there"
    bounds = re.findall(r"([=!<>~]+)([^,]+)", parts[2])
    fits = all(meets(version, sign, bound) for sign, bound in bounds)
    return "" if fits else f"the job requires {requirement}, and that machine has {version}"


def imports_of(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """The modules that are imported whatever happens, and their lines."""
    for statement in tree.body:
        if isinstance(statement, ast.Import):
            yield from ((alias.name, statement.lineno) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.module and statement.level == 0:
            yield statement.module, statement.lineno
        elif "sys.path" in ast.unparse(statement):
            return


def faults_in(file: str, folder: str, seen: set[str]) -> Iterator[str]:
    """Of a file, and of those in the script's `folder` that it imports."""
    seen.add(file)
    shown = os.path.relpath(file)
    try:
        with open(file, "rb") as source:
            tree = ast.parse(source.read(), shown)
        compile(tree, shown, "exec", dont_inherit=True)
    except SyntaxError as error:
        yield f"{type(error).__name__}: {error.msg} ({shown}, line {error.lineno})"
        return
    for module, line in imports_of(tree):
        own, top = os.path.join(folder, *module.split(".")) + ".py", module.partition(".")[0]
        if os.path.isfile(own):
            yield from () if own in seen else faults_in(own, folder, seen)
        elif not os.path.isdir(os.path.join(folder, top)) and top not in sys.modules and util.find_spec(top) is None:
            yield f'the package "{top}" is not installed there ({shown}, line {line})'


def look_at(file: str, requires: list[str], processes: int) -> dict[str, Any]:
    needed = {"numpy": "a script", **({"torch": '"processes"'} if processes > 1 else {})}
    faults = [
        f"{user} needs {name}, which is not installed there"
        for name, user in needed.items()
        if not util.find_spec(name)
    ]
    faults += filter(None, map(unmet, requires))
    faults += faults_in(os.path.realpath(file), os.path.dirname(os.path.realpath(file)), set())
    found = f"Python {platform.python_version()} has what {os.path.basename(file)} imports and requires"
    return {"faults": faults[:10], "found": found}
