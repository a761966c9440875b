"""Switch off PyTorch's functional dropout, in training mode too. For torch 2.11 to 2.13."""

from typing import Any

import torch

from kernelgauge.compat.patching import patch

_attend = torch.nn.functional.scaled_dot_product_attention
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")


def switch_dropout_off() -> None:
    patch(torch.nn.functional, **dict.fromkeys(_DROPOUTS, lambda input, *_, **__: input))
    patch(torch.nn.functional, scaled_dot_product_attention=_AttendWithoutDropout())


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
