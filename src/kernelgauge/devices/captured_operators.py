"""PyTorch's operators while the emulator captures a CUDA graph: each gives unwritten outputs, and leaves its work."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kernelgauge.compat.dispatch import EagerDispatchMode
from kernelgauge.task.tensors import tensors_in

_ONLY_ALLOCATE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_MAY_READ_BACK = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Streams(Protocol):
    def is_capturing(self) -> bool: ...
    def submit(self, work: Callable[[], object]) -> None: ...
    def synchronize(self) -> None: ...


class CapturedOperators(EagerDispatchMode):
    def __init__(self, streams: Streams) -> None:
        super().__init__()
        self._streams = streams
        # A kernel's launch holds only addresses. On a GPU, the graph's pool keeps others from reusing these.
        self.pool: list[torch.UntypedStorage] = []

    def __torch_dispatch__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self._streams.is_capturing() or func.namespace == "profiler":
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd"):
                with self:  # in inference mode it comes whole, and may be a view or a copy
                    return func.decompose(*args, **kwargs)
            no_work = func.is_view or torch.Tag.inplace_view in func.tags or func._opname in _ONLY_ALLOCATE
            result = func(*args, **kwargs) if no_work else self._captured(func, (args, kwargs))
            self.pool += [each.untyped_storage() for each in tensors_in(result)]
            return result

    def _captured(self, func: Any, given: tuple[Any, Any]) -> Any:
        inputs = tensors_in(given)
        device = given[1].get("device") or (inputs[0].device if inputs else "cpu")
        stand_ins, planned = self._plan(func, given)
        written = dict(zip(map(id, tensors_in(stand_ins)), inputs, strict=True))

        def output(like: torch.Tensor) -> torch.Tensor:
            if id(like) not in written:
                return torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=device)
            target = written[id(like)]
            return target if target.shape == like.shape else target.resize_(like.shape)

        result = tree_map_only(torch.Tensor, output, planned)
        # The same memory, whatever the solution later does to its Python objects.
        (args, kwargs), kept = tree_map_only(torch.Tensor, lambda each: each.data, (given, result))
        is_new = [isinstance(each, torch.Tensor) and id(each) not in written for each in tree_leaves(planned)]

        def work() -> None:
            for target, made, new in zip(tree_leaves(kept), tree_leaves(func(*args, **kwargs)), is_new, strict=False):
                # What an operator saves for its backward pass may have another shape on the meta device.
                if new and made is not None and made.shape == target.shape:
                    target.copy_(made)

        self._streams.submit(work)
        return result

    def _plan(self, func: Any, given: tuple[Any, Any]) -> tuple[Any, Any]:
        """Stand-ins for the arguments, and what the operator returns for those."""
        args, kwargs = tree_map_only(torch.Tensor, _without_data, given)
        try:
            return (args, kwargs), func(*args, **(kwargs | {"device": "meta"} if "device" in kwargs else kwargs))
        except RuntimeError:  # the meta device lacks it, or the arguments are wrong, which the CPU will say again
            if _MAY_READ_BACK.intersection(func.tags):
                self._streams.synchronize()
        args, kwargs = tree_map_only(torch.Tensor, torch.clone, given)
        return (args, kwargs), func(*args, **kwargs)


def _without_data(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
