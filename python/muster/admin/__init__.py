"""Runs and follows jobs from Python. Each call runs the `muster` command, and gives its JSON a type.

```python
from muster.admin import Session, simulate

result = simulate("my-job", sites=4, set={"server.controllers.0.rounds": 5})
job = Session("kits/admin").submit("my-job")
job.wait().history("test")
```
"""

from muster.admin._command import JobFailed, MusterError, MusterWarning
from muster.admin._local import check, simulate
from muster.admin._records import Attempt, Certificate, JobCheck, JobStatus, JobSummary, Server, Site
from muster.admin._result import JobResult
from muster.admin._session import Job, Session

__all__ = [
    "Attempt",
    "Certificate",
    "Job",
    "JobCheck",
    "JobFailed",
    "JobResult",
    "JobStatus",
    "JobSummary",
    "MusterError",
    "MusterWarning",
    "Server",
    "Session",
    "Site",
    "check",
    "simulate",
]
