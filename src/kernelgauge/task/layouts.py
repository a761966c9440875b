"""The same values, laid out otherwise in memory."""

import torch
from torch import Tensor

_GAP = 16  # elements, so that rows stay as aligned as they were: on a GPU, a vector load would fault otherwise


def gapped(values: Tensor) -> Tensor:
    if values.dim() < 2:
        return values.new_zeros(*values.shape, 2)[..., 0].copy_(values)
    return values.new_zeros(*values.shape[:-1], values.shape[-1] + _GAP)[..., :-_GAP].copy_(values)


def transposed(values: Tensor) -> Tensor:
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
