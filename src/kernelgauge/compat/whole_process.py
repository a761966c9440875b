"""What tests ask of torch beyond what a solution does, on the emulator. For torch 2.11 to 2.13."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kernelgauge.compat.patching import patch, undone_afterwards

_Generator = torch.Generator


class _AnyGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Generator)


class _OnTheCpu(_Generator, metaclass=_AnyGenerator):
    def __new__(cls, device: object = None) -> Any:
        return _Generator()


def keep_during_backward(scope: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
    """A mode for PyTorch's functions steps aside for the whole of `backward()`, and so for the kernels in it."""
    real = vars(torch.autograd)["_engine_run_backward"]

    def run_backward(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return real(*args, **kwargs)

    patch(torch.autograd, _engine_run_backward=run_backward)


@contextlib.contextmanager
def without_modes() -> Iterator[None]:
    """For code that puts tensors on the device itself, and must see where they really are."""
    modes = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
    try:
        with undone_afterwards():
            patch(torch.autograd, _engine_run_backward=torch.autograd.graph._engine_run_backward)
            yield
    finally:
        for mode in reversed(modes):
            torch.overrides._push_mode(mode)


def draw_on_the_cpu() -> None:
    patch(torch, Generator=_OnTheCpu)
    patch(
        torch.cuda,
        get_rng_state=lambda device=None: torch.get_rng_state(),
        set_rng_state=lambda state, device=None: torch.set_rng_state(state),
        manual_seed_all=lambda seed: None,  # it would note its whole stack, for a GPU that never comes
        reset_peak_memory_stats=lambda device=None: None,
    )
