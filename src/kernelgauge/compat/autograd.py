"""Notice a backward pass that a solution wrote. For torch 2.11 to 2.13."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS
from torch.autograd.function import _SingleLevelFunction

from kernelgauge.compat.patching import patch, undone_afterwards


@contextlib.contextmanager
def noting_backward_passes(found: set[str]) -> Iterator[None]:
    """Adds the name of each autograd Function that is applied inside, and of each custom operator that has one."""

    def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
        if function.backward is not torch.autograd.Function.backward and not function.__module__.startswith("torch."):
            found.add(function.__name__)
        return super(_SingleLevelFunction, function).apply(*args, **kwargs)

    with undone_afterwards():
        patch(_SingleLevelFunction, apply=classmethod(apply))
        yield
    for name, operator in OPDEFS.items():
        if operator._backward_fn and not getattr(operator._backward_fn, "__module__", "").startswith("torch."):
            found.add(name)
