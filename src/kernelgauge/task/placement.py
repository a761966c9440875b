"""Send whatever code asks of CUDA to a device of our choosing."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def _names_cuda(value: object) -> bool:
    return str(value).startswith("cuda") if isinstance(value, (str, torch.device)) else False


class Placement(TorchFunctionMode):
    """`device="cuda"`, `.cuda()` and `.to("cuda")` all mean `device`."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if _names_cuda(kwargs.get("device")) or type(kwargs.get("device")) is int:
            kwargs["device"] = self.device
        if func is torch.Tensor.cuda:
            func, args, kwargs = torch.Tensor.to, (args[0], self.device), {}
        elif getattr(func, "__name__", "") in ("to", "_parse_to"):
            args = tuple(self.device if _names_cuda(argument) else argument for argument in args)
        return self.call(func, args, kwargs)

    def call(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)
