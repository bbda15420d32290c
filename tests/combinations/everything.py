"""A federation with every feature of a deployment on, and the pause and the crashes that it puts each job through."""

import contextlib
import json
import os
import signal
import sys

from federation import wait_until
from rig import Rig, children_of
from site_rows import BEHIND_THE_EDGE, SITES, write_dataset

CODE = {"job_code": "allow", "sandbox": True}


def signal_each(processes, number):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, number)


class Everything(Rig):
    """Two servers on PostgreSQL, and an edge above two of four sites, which approve each job and confine scripts."""

    def __init__(self, program, folder, postgres):
        store = postgres.store(postgres.create_database(), folder)
        direct = [site for site in SITES if site not in BEHIND_THE_EDGE]
        super().__init__(program, folder, len(SITES), edge=True, store=store, direct=direct)
        for server in self.servers:
            self.configure(server, python=sys.executable, policy=CODE)
        for site in SITES:
            datasets = write_dataset(site, folder / "data" / site)
            policy = {**CODE, "approval": "manual", "share_errors": "full"}
            self.configure(site, python=sys.executable, threads=1, policy=policy, datasets=datasets)

    def run_disturbed(self, job):
        """Returns the job's id once it has completed, with a pause and crashes during its last controller."""
        folder = job.write(self.folder / f"job-{next(self.numbers)}", hidden_file=self.folder / "project.yml")
        name = self.admin("job", "submit", folder)
        self.says(name, f"{', '.join(SITES)} have yet to approve it")
        assert not any(self.sent(site, name) for site in SITES)
        if job.last == "analysis":
            self._disturb_one_round(name)
        else:
            self._disturb_endless_rounds(name, job)
        self.until(name, lambda status: status["state"] == "completed")
        return name

    def sent(self, site, name):
        """The lines of a site's audit log for that job's results, but for failures, which carry nothing."""
        whole_lines = (self.workspace(site) / "audit.jsonl").read_text().split("\n")[:-1]
        results = [line for line in map(json.loads, whole_lines) if line["action"] == "result"]
        return [line for line in results if line["job"] == name and line["outcome"] == "ok"]

    def charged(self, site, name):
        """The job's account in a site's ledger."""
        return json.loads((self.workspace(site) / "privacy" / site / "ledger.json").read_text())["jobs"][name]

    def _disturb_endless_rounds(self, name, job):
        self._approve(name, SITES)
        self.at_round(name, job.earlier_rounds + 1)
        self._crash()
        self.at_round(name, self.status(name)["round"] + 1)
        paused_at = self._pause(name)
        rounds = paused_at - job.earlier_rounds + 2
        self.admin("job", "retune", name, "--set", f"server.controllers.{len(job.after)}.rounds={rounds}")
        self.admin("job", "resume", name)
        # A retune of the rounds needs a new approval, and no round runs without it.
        for site in SITES:
            self._await_request(name, site)
        assert self.status(name)["round"] == paused_at
        self._approve(name, SITES)
        assert self.until(name, lambda status: status["state"] == "completed")["round"] == job.earlier_rounds + rounds

    def _disturb_one_round(self, name):
        """An analysis is one short round, which a frozen site-3 keeps open.

        That site must first have prepared the job, so until then a frozen site-4 keeps the round from opening.
        """
        self._approve(name, ["site-4"])
        self.says(name, "has site-4")
        with contextlib.ExitStack() as until_the_end:
            with self._frozen("site-4"):
                self._approve(name, SITES[:3])
                self.says(name, "waiting for site-4 to prepare the job")
                until_the_end.enter_context(self._frozen("site-3"))
            self._await_all_but_site_3(name)
            assert self._pause(name) == 0
            self.admin("job", "resume", name)
            self._await_all_but_site_3(name)
            self._crash()
            assert self.status(name)["round"] == 0

    def _await_all_but_site_3(self, name):
        self.until(name, lambda status: list(status["tasks"]) == ["site-3"])

    @contextlib.contextmanager
    def _frozen(self, site):
        """Stops a site's agent and its worker, which has a connection of its own."""
        agent = self.processes[site]
        agent.send_signal(signal.SIGSTOP)
        workers = children_of(agent)
        signal_each(workers, signal.SIGSTOP)
        try:
            yield
        finally:
            signal_each([*workers, agent.pid], signal.SIGCONT)

    def _await_request(self, name, site):
        def waits():
            listed = json.loads(self.admin("site", "jobs", "--json", who=site))
            return any(job["id"] == name and job["state"] == "waiting" for job in listed)

        wait_until(waits)

    def _approve(self, name, sites):
        for site in sites:
            self._await_request(name, site)
            self.admin("site", "approve", name, who=site)

    def _pause(self, name):
        """Returns the last committed round."""
        paused = json.loads(self.admin("job", "pause", name, "--json"))
        assert paused["state"] == "paused"
        return paused["round"]

    def _leader(self):
        ran = self.run("server", "list", "--json")
        servers = json.loads(ran.stdout) if ran.returncode == 0 else []
        return next((server["name"] for server in servers if server["role"] == "leader"), None)

    def _crash(self):
        """Kills the leader and a site behind the edge. The leader returns only once the other server has taken over."""
        leader = wait_until(self._leader)
        self.stop(leader)
        self.stop("site-1")
        self.start("site-1")
        wait_until(lambda: self._leader() not in (None, leader))
        self.start(leader)
