"""A problem's model at one set of sizes and weights, and the ways to run it."""

import contextlib
import math
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from kernelgauge.base.errors import InputError
from kernelgauge.compat.dispatch import EagerDispatchMode
from kernelgauge.task import weights
from kernelgauge.task.copying import copy_model
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import tensors_in
from kernelgauge.task.workload import Workload, seed_everything, weights_seed

FORWARD_SEED = 0  # for a model that draws random numbers as it runs: a solution gets the same
_LOW = (torch.float32, torch.float16, torch.bfloat16)
_MOST_UNFOLDED = 2**30  # elements


def outputs_of(result: object, device: torch.device) -> list[torch.Tensor] | None:
    """A result as a flat list of tensors; None if it holds anything but tensors, numbers and None."""
    leaves = [leaf for leaf in tree_leaves(result) if leaf is not None]
    if not all(isinstance(leaf, (torch.Tensor, bool, int, float)) for leaf in leaves):
        return None
    return [leaf.detach() if isinstance(leaf, torch.Tensor) else torch.tensor(leaf, device=device) for leaf in leaves]


def mismatch(result: object, expected: list[torch.Tensor]) -> str | None:
    """Why a result can't even be compared: a wrong count, shape, type or device."""
    if odd := [type(leaf) for leaf in tensors_in(result) if type(leaf) not in (torch.Tensor, torch.nn.Parameter)]:
        return f"it returned a {odd[0].__name__}, and not a plain tensor"
    outputs = outputs_of(result, expected[0].device)
    if outputs is None or len(outputs) != len(expected):
        got = f"{len(outputs)} tensor(s)" if outputs else type(result).__name__
        return f"it returned {got}, and the problem returns {len(expected)} tensor(s)"
    for pair in zip(outputs, expected, strict=True):
        for name in ("shape", "dtype", "device", "layout"):
            theirs, ours = (
                str(getattr(each, name)).removeprefix("torch.").removeprefix("Size").strip("()") for each in pair
            )
            if theirs != ours:
                return f"its output has {name} {theirs}, and the problem's has {ours}"
    return None


class Reference:
    def __init__(self, task: Task, recipe: Recipe, device: torch.device, *, drawn_there: bool = False) -> None:
        self.device = device
        self.workload = Workload(task, recipe.sizes)
        self.model = self.workload.model(device, weights_seed(recipe), drawn_there=drawn_there)
        self.constant_parameters = weights.constant_parameters(self.model) if recipe.other_weights else []
        weights.redraw(self.model, self.constant_parameters, weights_seed(recipe))
        self.forward_seed = FORWARD_SEED
        self.changes_inputs: bool | None = None  # known after the first run

    def run(
        self, inputs: list[Any], arithmetic: contextlib.AbstractContextManager[object] | None = None
    ) -> list[torch.Tensor]:
        """In the problem's own precision. The inputs are left as they are."""
        if self.changes_inputs is not False:
            inputs = [each.clone() if isinstance(each, torch.Tensor) else each for each in inputs]
        tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
        versions = [each._version for each in tensors]
        outputs = self._forward(self.model, inputs, arithmetic or contextlib.nullcontext())
        self.changes_inputs = self.changes_inputs or versions != [each._version for each in tensors]
        return outputs

    def run_exactly(self, inputs: list[Any]) -> list[torch.Tensor]:
        inputs = [_widened(each) if isinstance(each, torch.Tensor) else each for each in inputs]
        outputs = self._forward(copy_model(self.model).double(), inputs, _InFloat64())
        return [output.double() for output in outputs]

    def _forward(
        self, model: torch.nn.Module, inputs: list[Any], arithmetic: contextlib.AbstractContextManager[object]
    ) -> list[torch.Tensor]:
        seed_everything(self.forward_seed)
        # A run must not depend on the runs before it, through a running mean or any other buffer.
        before = [(buffer, buffer.clone()) for buffer in model.buffers()]
        with self.workload.blamed("in forward()"), torch.no_grad(), Placement(self.device), arithmetic:
            outputs = outputs_of(model(*inputs), self.device)
        if not outputs or any(output.is_complex() for output in outputs):
            raise InputError(f"The problem {self.workload.task.name} must return real tensors from forward().")
        outputs = [output.to(self.device).contiguous() for output in outputs]
        if before:
            outputs = [o.clone() if any(o.is_set_to(buffer) for buffer, _ in before) else o for o in outputs]
        for buffer, values in before:
            buffer.copy_(values)
        return outputs


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.dtype in _LOW else tensor.clone()


def _by_unfolding(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, *geometry: Any) -> torch.Tensor:
    """In float64, cuDNN's transposed convolution is very slow. PyTorch's own unfolds each image for a GEMM."""
    channels = max(1, _MOST_UNFOLDED // max(1, math.prod(x.shape[2:]) * math.prod(weight.shape[2:])))
    weights = weight.split(channels, 1)
    biases = [None] * len(weights) if bias is None else bias.split(channels)
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        parts = [torch.ops.aten.convolution(x, *each, *geometry) for each in zip(weights, biases, strict=True)]
    finally:
        torch.backends.cudnn.enabled = enabled
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


class _InFloat64(EagerDispatchMode):
    """Also the tensors that forward() makes or casts itself, and those that the model holds unregistered."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if torch.Tag.nondeterministic_seeded in func.tags:
            if func.overloadpacket.__name__ in ("rand_like", "randn_like"):  # a float64 draw would give other numbers
                kwargs["dtype"] = kwargs.get("dtype") or torch.float32
        elif kwargs.get("dtype") in _LOW:
            kwargs["dtype"] = torch.float64
        written = func._schema.is_mutable
        args = [
            each.double()
            if isinstance(each, torch.Tensor) and each.dtype in _LOW and not (written and i == 0)
            else each
            for i, each in enumerate(args)
        ]
        is_transposed = func is torch.ops.aten.convolution.default and args[6] and args[8] == 1
        result = _by_unfolding(*args) if is_transposed and args[0].is_cuda else func(*args, **kwargs)
        return result.double() if isinstance(result, torch.Tensor) and result.dtype in _LOW and not written else result
