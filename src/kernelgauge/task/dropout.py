"""Models stay in training mode, as in KernelBench, but no answer may be random."""

import re
from typing import Any

import torch

_DropoutLayer = torch.nn.modules.dropout._DropoutNd
_attend = torch.nn.functional.scaled_dot_product_attention
_ATTENTION_RATE = re.compile(r"\bdropout_p ?= ?0?\.0*[1-9]")
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")


def switch_dropout_off() -> None:
    """For this whole process."""
    for name in _DROPOUTS:
        setattr(torch.nn.functional, name, lambda input, *_, **__: input)
    torch.nn.functional.scaled_dot_product_attention = _AttendWithoutDropout()


class _AttendWithoutDropout:
    """Equal to the function that it stands for, since a grafted solution looks its handlers up by that."""

    __name__ = _attend.__name__

    def __call__(
        self, query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        return _attend(query, key, value, attn_mask, 0.0, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is _attend or isinstance(other, _AttendWithoutDropout)

    def __hash__(self) -> int:
        return hash(_attend)


def without_dropout(model: torch.nn.Module) -> torch.nn.Module:
    """Also where a layer drops out inside one operator, or a solution reads the rate from a layer."""
    for module in model.modules():
        if isinstance(module, (torch.nn.RNNBase, torch.nn.MultiheadAttention)):
            module.dropout = 0.0
        elif isinstance(module, _DropoutLayer):
            module.p = 0.0
    return model


def dropping_layers(model: torch.nn.Module) -> int:
    return sum(isinstance(each, _DropoutLayer) and each.p > 0 for each in model.modules())


def drops_out_in_attention(source: str) -> bool:
    """That rate is an argument of a call, so no layer shows it."""
    return _attend.__name__ in source and bool(_ATTENTION_RATE.search(source))
