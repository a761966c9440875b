"""Run a mutant in place of the correct code: in a whole extension, or at one site of a grafted solution."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

from kernelgauge.audit.swap import Swap
from kernelgauge.devices.base import Device
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.module import loaded_briefly
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.task.tensors import extent_of


@contextlib.contextmanager
def swapped(solution: LoadedSolution, swap: Swap | None, device: Device) -> Iterator[list[LoadedImage]]:
    """Yields the images that are now in use."""
    modules = [each.module for each in solution.load_inline.loaded if each.module]
    with contextlib.ExitStack() as stack:
        if swap and swap.site:
            mutant = stack.enter_context(loaded_briefly(swap.built, device.runtime))
            stack.enter_context(replaced(solution, {swap.site: on_guarded(device, mutant.run)}))
            modules.append(mutant)
        elif swap and swap.extension:
            stack.enter_context(solution.swapped(swap.extension, swap.built))
        yield [each.kg_image for each in modules]


@contextlib.contextmanager
def replaced(solution: LoadedSolution, by_site: dict[str, Callable[..., None]]) -> Iterator[None]:
    """Through the table that a grafted solution keeps for this."""
    table = solution.namespace["REPLACED"]
    table.update({site: SimpleNamespace(run=run) for site, run in by_site.items()})
    try:
        yield
    finally:
        table.clear()


def on_guarded(device: Device, run: Callable[..., None]) -> Callable[..., None]:
    """On a GPU, what PyTorch's own operators return has no bands, and a stray load from it could fault."""

    def guarded_run(*arguments: Any) -> None:
        bare = {id(each): each for each in arguments if isinstance(each, torch.Tensor) and device.lacks_bands(each)}
        copies = {key: with_bands(device, tensor) for key, tensor in bare.items()}
        run(*(copies.get(id(each), each) for each in arguments))
        for key, tensor in bare.items():
            _span(tensor).copy_(_span(copies[key]))

    return guarded_run


def with_bands(device: Device, tensor: torch.Tensor) -> torch.Tensor:
    """A copy with the same strides, even those of 0: a mutant was screened with them, and may be wrong only there."""
    return device.guarded_copy(_span(tensor)).as_strided(tensor.shape, tensor.stride())


def _span(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.as_strided([extent_of(tensor.shape, tensor.stride())], [1])
