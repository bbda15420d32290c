"""The commands that need no server."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from muster.admin._command import Changes, Command, JobFailed, MusterError, PathLike
from muster.admin._records import JobCheck, typed
from muster.admin._result import JobResult


def simulate(
    folder: PathLike,
    sites: int | PathLike,
    out: PathLike | None = None,
    *,
    set: Changes | None = None,
    python: PathLike | None = None,
    edges: int | None = None,
    workers: int | None = None,
    min_count: int | None = None,
    plugins: Iterable[PathLike] = (),
    keep: PathLike | None = None,
    overwrite: bool = False,
    show: bool = False,
) -> JobResult:
    """Runs a job on this machine, as `muster simulate` does, and raises JobFailed unless it completes.

    Scripts run with this interpreter, unless `python` or a site.yml names another. `show` prints rounds and scripts'
    output as they come.
    """
    result = JobResult(out)
    options: dict[str, Any] = {"sites": sites, "out": result.folder, "set": set, "python": python, "edges": edges}
    options |= {"workers": workers, "min_count": min_count, "plugins": plugins, "keep": keep, "overwrite": overwrite}
    try:
        Command("simulate", [folder], options, show).run()
    except MusterError as error:
        raise (JobFailed(error, result) if "state" in (error.answer or {}) else error) from None
    return result


def check(
    folder: PathLike,
    *,
    set: Changes | None = None,
    site: PathLike | None = None,
    site_name: str | None = None,
    plugins: Iterable[PathLike] = (),
) -> JobCheck:
    """Raises MusterError at the job's first fault, or if the site whose site.yml is given would refuse it."""
    options = {"set": set, "site": site, "site_name": site_name, "plugins": plugins}
    return typed(JobCheck, Command("job check", [folder], options).run())
