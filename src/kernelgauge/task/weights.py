"""Other weights for a problem's model and for a solution's, with no need for their parameters to match by name.

Random parameters change with the constructor's seed. Those that start as a constant, such as a norm's scale and
shift, would not: they are redrawn here.
"""

import torch
from msgspec import Struct


class ConstantParameter(Struct, frozen=True):
    name: str
    value: float
    count: int


def constant_parameters(model: torch.nn.Module) -> list[ConstantParameter]:
    found = []
    for name, parameter in model.named_parameters():
        values = _comparable(parameter.detach())
        if values.is_floating_point() and values.numel() and values.min() == values.max():
            found.append(ConstantParameter(name, values.min().item(), values.numel()))
    return found


def redraw(model: torch.nn.Module, wanted: list[ConstantParameter], seed: int) -> None:
    """Give each of the problem's `wanted` to the model's parameter of that name, or else to the next one like it."""
    parameters = dict(model.named_parameters())
    free = constant_parameters(model)
    generator = torch.Generator().manual_seed(seed)
    for each in wanted:
        values = each.value + torch.rand(each.count, generator=generator) - 0.5
        alike = [own for own in free if (own.value, own.count) == (each.value, each.count)]
        # Among unequal names, `scale` is nearer to `norm.weight` in position than in spelling.
        match = each if each in alike else next((own for own in alike if own not in wanted), None)
        if match:
            free.remove(match)
            parameters[match.name].data.copy_(values.view(parameters[match.name].shape))


def marks_of(model: torch.nn.Module) -> dict[str, float]:
    """Enough to recognise random weights in another model, in any layout."""
    held = (*model.named_parameters(), *model.named_buffers())
    floats = ((name, each.detach()) for name, each in held if each.is_floating_point() and each.numel())
    return {name: float(_comparable(each).max().nan_to_num()) for name, each in floats}


def lacks_weights_of(model: torch.nn.Module, marks: dict[str, float]) -> bool:
    """Whether the model with these marks does. A weight may have another name there, but not another weight's."""
    wanted = marks_of(model)
    return any(
        marks[name] != wanted[name] if name in marks else wanted[name] not in marks.values()
        for name, _ in model.named_parameters()
        if name in wanted
    )


def _comparable(values: torch.Tensor) -> torch.Tensor:
    """PyTorch can't order floats of one byte, or two floats in one."""
    if values.dtype == torch.float4_e2m1fn_x2:
        return values.view(torch.uint8).float()
    return values.float() if values.is_floating_point() and values.itemsize == 1 else values
