"""Mapped memory around the tensors that PyTorch's operators make for a solution, on a GPU.

The screen passes a mutant that strays just outside a buffer, so that memory must exist. Margins hold zeros and nobody
watches them: `check` has no guard bands there, and an audit must not credit it with more than it sees.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from kernelgauge.devices.guard_bands import band_bytes, lacks_bands
from kernelgauge.task.placement import Placement
from kernelgauge.task.tensors import bytes_of, storages_in


class Margins(Placement):
    def call(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        if getattr(func, "__name__", "") == "__get__" or not isinstance(result, (torch.Tensor, tuple, list)):
            return result
        with torch._C.DisableTorchFunction():  # or the solution's scope would guard what is made here
            bare = storages_in(result) - storages_in((args, kwargs))  # a view must go on sharing its memory
            moved: dict[torch.UntypedStorage, torch.Tensor] = {}

            def move(tensor: torch.Tensor) -> torch.Tensor:
                if not self._is_plain(tensor) or (storage := tensor.untyped_storage()) not in bare:
                    return tensor
                if storage not in moved:
                    moved[storage] = _between_zeros(bytes_of(storage))
                memory = moved[storage].view(tensor.dtype)
                return memory.as_strided(
                    tensor.shape, tensor.stride(), memory.storage_offset() + tensor.storage_offset()
                )

            return tree_map_only(torch.Tensor, move, result) if bare else result

    def _is_plain(self, tensor: torch.Tensor) -> bool:
        """On the device, without bands, and fully described by its memory and strides."""
        return (
            type(tensor) is torch.Tensor
            and (tensor.device, tensor.layout) == (self.device, torch.strided)
            and not (tensor.requires_grad or tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
            and lacks_bands(tensor)
        )


def _between_zeros(data: torch.Tensor) -> torch.Tensor:
    margin = band_bytes(len(data))
    memory = data.new_empty(margin + len(data) + margin)
    memory[:margin] = memory[-margin:] = 0
    return memory[margin:-margin].copy_(data)
