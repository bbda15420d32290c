"""The commands that an admin gives to a server."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from muster.admin._command import Changes, Command, JobFailed, MusterError, PathLike
from muster.admin._records import Attempt, Certificate, JobStatus, JobSummary, Server, Site, typed
from muster.admin._result import JobResult


class Session:
    """Acts with an admin's kit. It holds no connection, so it outlasts a restart of the server."""

    def __init__(self, kit: PathLike) -> None:
        self.kit = Path(kit).expanduser().absolute()

    def _command(self, words: str, /, *arguments: Any, **options: Any) -> Command:
        return Command(words, arguments, {"kit": self.kit, **options})

    def submit(self, folder: PathLike, *, set: Changes | None = None, plugins: Iterable[PathLike] = ()) -> Job:
        """`set` changes job.yml, as in {"server.controllers.0.rounds": 20}."""
        return self.job(self._command("job submit", folder, set=set, plugins=plugins).run()["id"])

    def job(self, id: str) -> Job:
        return Job(self, id)

    def jobs(
        self,
        state: str | Iterable[str] | None = None,
        name: str | None = None,
        *,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[JobSummary]:
        """Oldest first: all that fit, or the latest `limit`. `name` may be a glob."""
        listing = self._command("job list", state=state, name=name, before=before, limit=limit, all=limit is None)
        return [typed(JobSummary, job) for job in listing.run()]

    def sites(self) -> list[Site]:
        return [typed(Site, site) for site in self._command("site list").run()]

    def disable_site(self, name: str) -> Certificate:
        """Refuses the site's requests until it is enabled. Returns its standing."""
        return typed(Certificate, self._command("site disable", name).run())

    def enable_site(self, name: str) -> Certificate:
        return typed(Certificate, self._command("site enable", name).run())

    def servers(self) -> list[Server]:
        return [typed(Server, server) for server in self._command("server list").run()]

    def drain(self, server: str) -> list[Server]:
        """Stops a server of a cluster at a round's boundary, and waits for that."""
        return [typed(Server, one) for one in self._command("server drain", server).run()]

    def certificates(self) -> list[Certificate]:
        return [typed(Certificate, one) for one in self._command("cert list").run()]

    def revoke(self, name: str, *, force: bool = False) -> Certificate:
        """Bars every certificate issued to a participant so far, for good."""
        return typed(Certificate, self._command("cert revoke", name, force=force).run())

    def deliver_revocations(self, file: PathLike) -> None:
        self._command("cert deliver", file).run()


class Job:
    """A job at the server. Each method asks it anew."""

    def __init__(self, session: Session, id: str) -> None:
        self.session, self.id = session, id

    def _command(self, verb: str, /, *arguments: Any, **options: Any) -> Command:
        return self.session._command("job " + verb, self.id, *arguments, **options)

    def status(self) -> JobStatus:
        return typed(JobStatus, self._command("status").run())

    def wait(self, timeout: float | None = None) -> JobResult:
        """Raises JobFailed unless the job completes, and TimeoutError after `timeout` seconds, when the job goes on.

        The result is downloaded when it is first read, to a temporary folder.
        """
        result = JobResult(None, self._download)
        try:
            self._command("wait").run(timeout)
        except MusterError as error:
            raise (JobFailed(error, result) if "state" in (error.answer or {}) else error) from None
        return result

    def watch(self) -> Iterator[Attempt]:
        """Each attempt at a round as it ends, from the first on. Raises MusterError unless the job completes."""
        return (typed(Attempt, attempt) for attempt in self._command("watch").lines())

    def download(self, out: PathLike | None = None, *, round: int | None = None, overwrite: bool = False) -> JobResult:
        """The result as it is now, in any state. With `round`, the model of that round if it is kept."""
        result = JobResult(out)
        self._download(result.folder, round=round, overwrite=overwrite)
        return result

    def _download(self, folder: Path, **options: Any) -> None:
        self._command("download", out=folder, **options).run()

    def logs(self) -> list[Any]:
        """The lines of the server's log of the job: text, or dictionaries where the server logs JSON."""
        return list(self._command("logs").run())

    def stats(self) -> dict[str, dict[str, Any]]:
        """What each site is doing, by its name."""
        return dict(self._command("stats").run())

    def pause(self) -> JobStatus:
        return typed(JobStatus, self._command("pause").run())

    def resume(self) -> JobStatus:
        return typed(JobStatus, self._command("resume").run())

    def abort(self) -> JobStatus:
        return typed(JobStatus, self._command("abort").run())

    def abort_task(self, *tasks: str) -> list[str]:
        """Aborts the tasks that sites are running, or those with these names. Returns those sites."""
        return list(self._command("abort-task", *tasks).run())

    def retune(self, set: Changes) -> JobStatus:
        """Changes options such as `rounds` from the next round on."""
        return typed(JobStatus, self._command("retune", set=set).run())

    def restart(self, set: Changes) -> Job:
        """Begins a new job at round 1 with these changes, and aborts this one."""
        return self.session.job(self._command("retune", set=set, restart=True).run()["id"])

    def clone(
        self,
        *,
        set: Changes | None = None,
        from_round: int | str | None = None,
        more_rounds: int | None = None,
        replace: Mapping[str, PathLike] | None = None,
    ) -> Job:
        """Submits the job's files again. `from_round` is a number or "last", and `replace` has files by their paths."""
        files = [f"{path}={file}" for path, file in (replace or {}).items()]
        cloning = self._command("clone", set=set, from_round=from_round, more_rounds=more_rounds, replace=files)
        return self.session.job(cloning.run()["id"])

    def delete(self) -> JobStatus:
        """Of a job that has ended, with its models and logs. Returns its last status."""
        return typed(JobStatus, self._command("delete").run())

    def __repr__(self) -> str:
        return f"Job({self.id})"
