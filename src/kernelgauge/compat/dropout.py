"""Switch off PyTorch's functional dropout, in training mode too. For torch 2.11 to 2.13."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kernelgauge.compat.patching import patch

_attend = torch.nn.functional.scaled_dot_product_attention
_NAMES = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
_DROPOUTS = {name: getattr(torch.nn.functional, name) for name in _NAMES}
_kept: list[bool] = []


def switch_dropout_off() -> None:
    patch(torch.nn.functional, **{name: _unless_off(real) for name, real in _DROPOUTS.items()})
    patch(torch.nn.functional, scaled_dot_product_attention=_AttendWithoutDropout())


@contextlib.contextmanager
def dropout_kept(is_kept: bool) -> Iterator[None]:
    _kept.append(is_kept)
    try:
        yield
    finally:
        _kept.pop()


def _unless_off(real: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def drop_out(input: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        return real(input, *args, **kwargs) if any(_kept[-1:]) else input

    return drop_out


class _AttendWithoutDropout:
    """Equal to the function that it stands for, since a grafted solution looks its handlers up by that."""

    __name__ = _attend.__name__

    def __call__(
        self, query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        return _attend(query, key, value, attn_mask, dropout_p * any(_kept[-1:]), *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is _attend or isinstance(other, _AttendWithoutDropout)

    def __hash__(self) -> int:
        return hash(_attend)
