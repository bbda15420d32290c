"""What a strategy gets: a script at the server that leads a job's rounds, or combines their results.

```python
def run_round(round):
    results = round.broadcast("train", round.model)
    total = sum(result.weight for result in results)
    round.model = {name: sum(r.params[name] * r.weight for r in results) / total for name in round.model}
```

A script needs to import these names only for its type annotations.
"""

from muster._link import MisuseError, TaskAborted
from muster.server._channel import Params
from muster.server._results import Result, Results
from muster.server._round import Round, Step

__all__ = ["MisuseError", "Params", "Result", "Results", "Round", "Step", "TaskAborted"]
