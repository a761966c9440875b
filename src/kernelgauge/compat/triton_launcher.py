"""What Triton's launcher does between a compiled kernel and a GPU, where there is none. For Triton 3.6 and 3.7."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
from triton.runtime import _allocation
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

_REGISTERS = 64  # only a driver knows; a kernel that sizes its grid by them is right with any number


def launchable(compiled: Any, start: Callable[[tuple[int, int, int], dict[str, Any]], None]) -> Any:
    """A copy whose `[grid](...)` and `run(...)` call `start`. The original, in Triton's cache, may yet meet a GPU."""
    compiled, source = copy.copy(compiled), compiled.src

    def run(x: int, y: int, z: int, *rest: Any) -> None:
        given = rest[6:]  # after the stream, the function, two kinds of metadata and two hooks
        if len(given) != len(source.signature):
            raise TypeError(f"{compiled.name} takes {len(source.signature)} arguments, and was given {len(given)}")
        # What was compiled in stays, whatever is passed in its place.
        values = [source.constants.get((place,), each) for place, each in enumerate(given)]
        start((x, y, z), dict(zip(source.signature, values, strict=True)))

    compiled._run, compiled.module, compiled.function = run, 0, 0
    compiled.n_regs, compiled.n_spills, compiled.n_max_threads = _REGISTERS, 0, 1024
    return compiled


def allocate_scratch(compiled: Any, programs: int) -> None:
    """A kernel that makes tensor descriptors needs `triton.set_allocator`, though the interpreter uses no scratch."""
    metadata = compiled.metadata
    if size_bytes := programs * metadata.num_ctas * metadata.global_scratch_size:
        _allocation._allocator.get()(size_bytes, metadata.global_scratch_align, 0)


def as_launched(argument: Any, hold: Callable[[torch.Tensor], torch.Tensor] = lambda tensor: tensor.data) -> Any:
    """The same memory and numbers, whatever the solution does to its Python objects before a graph replays them."""
    if isinstance(argument, TensorWrapper):  # only its type differs, and the compiler has noted that
        return as_launched(argument.base, hold)
    if isinstance(argument, torch.Tensor):
        return hold(argument)
    if isinstance(argument, tuple):
        return tuple_like(argument, (as_launched(each, hold) for each in argument))
    if isinstance(argument, TensorDescriptor):
        argument = copy.copy(argument)
        argument.base = as_launched(argument.base, hold)
        for name in ("shape", "strides", "block_shape"):
            setattr(argument, name, list(getattr(argument, name)))
    return argument


def tuple_like(original: tuple[Any, ...], values: Iterable[Any]) -> tuple[Any, ...]:
    """A named tuple keeps its names."""
    like: tuple[Any, ...] = getattr(original, "_make", tuple)(values)
    return like
