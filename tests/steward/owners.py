"""Sites whose owners approve each job."""

import json

from federation import wait_until
from study import Study, shift_job

MANUAL = {"approval": "manual"}


def slow_job(sites=2, **controller):
    return shift_job(
        {"rounds": 8, "max_failed_rounds": 3, **controller},
        [{"tasks": "train", "type": "shift", "delay": "300ms"}],
        sites,
    )


class Owners(Study):
    """The last of its sites asks first."""

    def __init__(self, program, folder, sites=2):
        super().__init__(program, folder, sites)
        self.owner = self.sites[-1]
        self.set_policy(MANUAL, self.owner)
        self.restart(self.owner)
        wait_until(lambda: self.log(self.owner).count("connected") > 1)

    def seen(self, job):
        """The job as `muster site jobs` gives it."""
        listed = json.loads(self.admin("site", "jobs", "--json", who=self.owner))
        return next((one for one in listed if one["id"] == job), {})

    def await_state(self, job, state="waiting"):
        wait_until(lambda: self.seen(job).get("state") == state)
        return job

    def await_reason(self, job, text):
        wait_until(lambda: text in self.status(job)["reason"])

    def ask(self, job, files=None):
        return self.await_state(self.submit(job, files))

    def decide(self, action, job, *flags):
        return self.admin("site", action, job, *flags, who=self.owner)

    def refusal(self, action, job, *flags):
        ran = self.run(self.owner, "site", action, job, *flags)
        assert ran.returncode != 0, ran.stdout
        return ran.stderr
