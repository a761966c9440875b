"""The same values, laid out otherwise in memory."""

from collections.abc import Collection

import torch
from torch import Tensor

from kernelgauge.task.inputs import Inputs
from kernelgauge.task.recipe import Layout

_GAP = 16  # elements, so that rows stay as aligned as they were: on a GPU, a vector load would fault otherwise


def laid_out(inputs: Inputs, layout: Layout, kept: Collection[str], device: torch.device) -> Inputs:
    """Vectors beside a matrix are weights or lengths, which nobody slices. Aliases stay aliases."""
    memories = [each.memory for each in inputs.places.values()]
    alone = {name: each for name, each in inputs.tensors.items() if memories.count(inputs.places[name].memory) == 1}
    least = min(2, max((each.dim() for each in alone.values()), default=0))
    change = {"gapped": _gapped, "transposed": _transposed, "shifted": _shifted}[layout]
    moved = {name: change(each) for name, each in alone.items() if each.dim() >= least > 0 and name not in kept}
    return inputs.beside(moved, device)


def _shifted(values: Tensor) -> Tensor:
    return values.new_zeros(values.numel() + 1)[1:].view(values.shape).copy_(values)


def _gapped(values: Tensor) -> Tensor:
    if values.dim() < 2:
        return values.new_zeros(*values.shape, 2)[..., 0].copy_(values)
    return values.new_zeros(*values.shape[:-1], values.shape[-1] + _GAP)[..., :-_GAP].copy_(values)


def _transposed(values: Tensor) -> Tensor:
    axes = list(reversed(range(values.dim())))
    return values.permute(axes).contiguous().permute(axes)


def draw_upstream(shape: torch.Size, dtype: torch.dtype, layout: str, generator: torch.Generator) -> Tensor:
    """Uneven, so that no element can stand for another. Each layout takes as much memory as the others."""
    count, is_line = shape.numel(), sum(size > 1 for size in shape) < 2
    memory = torch.randn(count * (1 + is_line), generator=generator, device=generator.device, dtype=dtype)
    memory.add_(memory.sign(), alpha=0.25)  # a loss has only one, which must not be near zero
    values = memory[:count].view(shape)
    if layout == "broadcast":
        return values[:1].expand(shape) if count > 1 else values.fill_(1)
    if layout == "transposed" and is_line:
        return memory[::2].view(shape)
    return values.view(shape[::-1]).permute(list(reversed(range(len(shape))))) if layout == "transposed" else values
