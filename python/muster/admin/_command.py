"""Runs the `muster` command with --json. It is the one client of the protocol."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, Union

from muster._program import find_program, with_this_python

if TYPE_CHECKING:
    from muster.admin._result import JobResult

PathLike = Union[str, "os.PathLike[str]"]
Changes = Mapping[str, Any]


class MusterError(Exception):
    """A command has failed. Its `exit_status` is 2 for wrong input, and `output` is what it has written to stderr."""

    def __init__(self, message: str, exit_status: int = 1, output: str = "", answer: Any = None) -> None:
        super().__init__(message)
        self.exit_status, self.output = exit_status, output
        # The command's JSON, if it has printed any.
        self.answer = answer


class JobFailed(MusterError):
    """A job has failed or was aborted. Its `result` has the last round that was committed."""

    def __init__(self, cause: MusterError, result: JobResult) -> None:
        super().__init__(str(cause), cause.exit_status, cause.output, cause.answer)
        self.result = result


class MusterWarning(UserWarning):
    """One of a job's or a command's warnings."""


def flags_for(options: Mapping[str, Any]) -> list[str]:
    """None and False give no flag, and a list gives one for each item. `set` has job.yml's values by their paths."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name == "set":
            flags += [f"--set={path}={_as_yaml(given)}" for path, given in (value or {}).items()]
        elif value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            flags += [f"{flag}={item}" for item in items]
    return flags


def _as_yaml(value: Any) -> str:
    """JSON is YAML. NumPy's numbers and arrays, as a sweep makes them, become Python's."""
    return json.dumps(value, ensure_ascii=False, default=lambda one: getattr(one, "tolist", one.__str__)())


class Command:
    def __init__(self, words: str, arguments: Iterable[Any], options: Mapping[str, Any], show: bool = False) -> None:
        """With `show`, what it prints for people goes to this process's stderr."""
        program = find_program()
        if program is None:
            raise MusterError("there is no `muster` command; put it on the PATH, or name it in the variable MUSTER")
        given = [str(argument) for argument in arguments]
        self._line = [program, *words.split(), "--json", *flags_for(options), *(["--", *given] if given else [])]
        self._show = show

    def run(self, timeout: float | None = None) -> Any:
        with self._started() as (process, errors):
            try:
                text = process.communicate(timeout=timeout)[0]
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"`muster {' '.join(self._line[1:3])}` has not ended in {timeout} s") from None
            return self._outcome(process, errors, text)

    def lines(self) -> Iterator[Any]:
        """For a command that prints a line of JSON for each event."""
        with self._started() as (process, errors):
            failure = ""
            for line in process.stdout or ():
                if "exit_status" in (event := json.loads(line)):
                    failure = line
                else:
                    yield event
            process.wait()
            self._outcome(process, errors, failure)

    @contextlib.contextmanager
    def _started(self) -> Iterator[tuple[subprocess.Popen[str], IO[str]]]:
        with contextlib.ExitStack() as stack:
            errors = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace"))
            process = subprocess.Popen(
                self._line,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if self._show else errors,
                env=with_this_python(),
                encoding="utf-8",
            )
            stack.enter_context(process)
            # Unlike a kill, this lets an interrupted simulation end its sites and remove its folders.
            stack.callback(process.terminate)
            yield process, errors

    @staticmethod
    def _outcome(process: subprocess.Popen[str], errors: IO[str], text: str) -> Any:
        errors.seek(0)
        output = errors.read()
        for line in output.splitlines():
            if line.startswith("warning: "):
                warnings.warn(line.removeprefix("warning: "), MusterWarning, stacklevel=4)
        if process.returncode == 0:
            return json.loads(text or "null")
        answer = json.loads(text) if process.returncode in (1, 2) and text else {}
        cause = answer.get("error") or f"muster has ended with status {process.returncode}: {output[-2000:]}"
        raise MusterError(cause, process.returncode, output, answer)
