"""Lets `network.load_state_dict(task.params)` work for a model that no file can hold whole.

A file has a tied weight under one name only, and no `_extra_state`. PyTorch has no hook for a network that Muster never
sees, so the method itself is wrapped. The wrapper acts only on a dictionary with the very keys of the current task.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from muster._params import EXTRA_STATE, Received


def place_of(tensor: Any) -> tuple[Any, ...]:
    """The same for two tensors that are one."""
    return (tensor.data_ptr(), tensor.shape, tensor.stride()) if tensor.numel() > 0 else (id(tensor),)


def completed(network: Any, params: Mapping[str, Any], received: Received) -> Mapping[str, Any]:
    own = network.state_dict()
    if own.keys() == params.keys():
        return params
    given = {place_of(own[name]): name for name in own.keys() & params.keys() if hasattr(own[name], "data_ptr")}
    whole = dict(params)
    for name in own.keys() - params.keys():
        if name.endswith(EXTRA_STATE):
            whole[name] = own[name]
        elif place_of(own[name]) in given:
            whole[name] = params[given[place_of(own[name])]]
    # Transformers lists the tensors that older files have, and that it no longer needs.
    for pattern in getattr(network, "_keys_to_ignore_on_load_unexpected", None) or ():
        received.unused |= {name for name in params.keys() - own.keys() if re.search(pattern, name)}
    return {name: value for name, value in whole.items() if name in own or name not in received.unused}


def wrap_load_state_dict(current: Callable[[], Received]) -> None:
    """Does nothing unless the script has imported torch."""
    module = getattr(sys.modules.get("torch.nn"), "Module", None)
    if module is None or hasattr(module.load_state_dict, "completes_params"):
        return
    original = module.load_state_dict

    @functools.wraps(original)
    def load_state_dict(network: Any, state_dict: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(state_dict, Mapping) and state_dict and state_dict.keys() == current().dtypes.keys():
            state_dict = completed(network, state_dict, current())
        return original(network, state_dict, *arguments, **options)

    vars(load_state_dict)["completes_params"] = True
    module.load_state_dict = load_state_dict
