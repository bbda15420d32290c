"""Reports the steps of an Opacus engine to the site's privacy ledger.

```python
network, optimizer, loader = opacus.PrivacyEngine().make_private(...)
muster.client.opacus.patch(optimizer, loader)
```
"""

from __future__ import annotations

import importlib
import secrets
from typing import Any

from muster._link import MisuseError
from muster.client._session import current

__all__ = ["patch"]

# Where PyTorch's state of a generator for the CPU has the 624 words of its Mersenne Twister, at 8 bytes each.
TWISTER = slice(24, 24 + 624 * 8)


def patch(optimizer: Any, data_loader: Any, delta: float = 1e-5) -> None:
    """Takes what make_private() returns. Each result with params then reports the steps since the last one.

    The site charges them before the result leaves. If that would pass its budget, it keeps the result and stops the
    script. `delta` is the one at which the job's epsilon is stated.
    """
    session = current()
    if not hasattr(optimizer, "attach_step_hook"):
        raise MisuseError("patch() takes the optimizer that make_private() returns, not the one that it was given")
    sampler = getattr(data_loader, "batch_sampler", None)
    if sampler is None or not hasattr(sampler, "sample_rate"):
        raise MisuseError("patch() takes the data loader that make_private() returns, with poisson_sampling=True")
    if not getattr(optimizer, "secure_mode", False):
        # Otherwise both would draw from PyTorch's usual generator, whose seed the server may know.
        optimizer.generator = secret_generator(optimizer.params[0].device)
        sampler.generator = secret_generator("cpu")
    earlier = optimizer.step_hook

    def count(stepped: Any) -> None:
        if stepped.noise_multiplier <= 0:
            raise MisuseError("a step with a noise_multiplier of 0 protects no record, so it cannot be charged")
        rate = min(float(sampler.sample_rate * stepped.accumulated_iterations), 1.0)
        session.private_steps[rate, float(stepped.noise_multiplier), delta] += 1
        if earlier:
            earlier(stepped)

    optimizer.attach_step_hook(count)


def secret_generator(device: Any) -> Any:
    torch = importlib.import_module("torch")
    generator = torch.Generator(device).manual_seed(secrets.randbits(64))
    if generator.device.type == "cpu":
        # This generator uses only 32 bits of a seed, which are few enough to try out.
        state = generator.get_state()
        state[TWISTER] = torch.tensor(list(secrets.token_bytes(TWISTER.stop - TWISTER.start)), dtype=torch.uint8)
        generator.set_state(state)
    return generator
