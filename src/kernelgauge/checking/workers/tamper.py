"""Notice a solution that replaces the instruments. The judge's are out of its reach, but trying is a cheat."""

import contextlib
import statistics
import sys
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy
import torch

from kernelgauge.base.errors import InputError, KernelgaugeError

_OUR_FOLDER = Path(__file__).parents[2]
_INSTRUMENTS: list[tuple[Any, tuple[str, ...]]] = [
    (time, ("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "process_time")),
    (timeit, ("default_timer",)),
    (statistics, ("mean", "median", "fmean")),
    (numpy, ("mean", "median", "allclose", "isclose", "min", "percentile")),
    (torch, ("allclose", "isclose", "equal", "rand", "randn")),
    (torch.testing, ("assert_close",)),
    (torch.Tensor, ("allclose", "isclose", "equal", "copy_", "clone", "cpu", "contiguous", "detach", "data_ptr")),
    (torch.cuda, ("synchronize", "Event", "Stream")),
    (torch.cuda.Event, ("record", "elapsed_time", "synchronize")),
    (torch.cuda.Stream, ("synchronize",)),
]


class Seal:
    def __init__(self, extra_classes: list[type]) -> None:
        watched = list(_INSTRUMENTS)
        ours = [module for name, module in sys.modules.items() if name.startswith("kernelgauge")]
        classes = {each for module in ours for each in vars(module).values() if isinstance(each, type)}
        for owner in (*ours, *(each for each in classes if each.__module__.startswith("kernelgauge")), *extra_classes):
            watched.append((owner, tuple(name for name, value in vars(owner).items() if callable(value))))
        every = [(owner, vars(owner), name) for owner, names in watched for name in names]
        self._before = [(owner, held, name, held.get(name)) for owner, held, name in every]
        self._modules = {owner.__name__: owner for owner, _ in watched if isinstance(owner, ModuleType)}

    def broken(self) -> str | None:
        """The first instrument that is no longer what it was."""
        for owner, held, name, was in self._before:
            if held.get(name) is not was:
                return f"{owner.__name__}.{name}"
        shadowed = (name for name, module in self._modules.items() if sys.modules.get(name) is not module)
        return next((f"the module {name}" for name in shadowed), None)


@contextlib.contextmanager
def refusing_forged_errors() -> Iterator[None]:
    """One of our errors means that there is no verdict, which is better than a miss."""
    try:
        yield
    except KernelgaugeError as error:
        if Path(getattr(error, "made_in", "")).is_relative_to(_OUR_FOLDER):
            raise
        message = f"It raised {type(error).__name__[:60]}, an error of the checker's own."
        raise InputError(message, cause="tampering") from None
