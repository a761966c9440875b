"""What a problem would cost at some sizes, traced on the meta device with no data."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.fx.experimental.symbolic_shapes  # meta operators need it: here, it is imported once for all workers

from kernelgauge.base.errors import InputError
from kernelgauge.compat.dispatch import EagerDispatchMode
from kernelgauge.compat.patching import patch, undone_afterwards
from kernelgauge.task.call import call_forward
from kernelgauge.task.inputs import Inputs
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Drawn, Recipe
from kernelgauge.task.tensors import tensors_in
from kernelgauge.task.workload import CPU, META, NeedsData, Workload

_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
# Of a task that lists workloads: each is resized apart, and such references often loop over thousands of steps.
_OPERATORS_TRACED = 100


@dataclass
class Cost:
    input_shapes: list[tuple[int, ...]]
    float_inputs: int = 0
    drawn: Drawn = field(default_factory=Drawn)
    takes_integers: bool = False
    largest: int = 0  # elements of any input or result
    parameters: int = 0
    held: int = 0  # elements of inputs, parameters and buffers
    elements: int = 0  # of inputs, parameters and every intermediate result
    products: int = 0  # multiply-adds in matrix products and convolutions
    reduction_length: int = 0  # the most terms behind any one result
    shortest_norm: float = math.inf  # the fewest elements that any norm takes its statistics from
    empty_results: int = 0  # with no data, torch 2.11 gives one for a window that is wider than its input
    lengths: set[int] = field(default_factory=set)  # of the axes of all results
    refused: bool = False  # the model raised, and not for want of data
    traced: bool = False  # false if the model needs real data to run, so that only its inputs were counted


def inputs_without_data(workload: Workload) -> Inputs:
    try:
        with undone_afterwards():
            patch(torch.distributions.Distribution, _validate_args=False)  # which would look at their values
            patch(torch.cuda, is_available=lambda: True)  # or it may ask for the CPU, and mix those tensors with ours
            return workload.inputs(Recipe(), META)
    except NeedsData:  # such as lengths that are added up to give a size
        inputs = workload.inputs(Recipe(), CPU)
        return inputs.over([each.to(META) for each in inputs.memories])


def measure_cost(workload: Workload) -> Cost:
    inputs = inputs_without_data(workload)
    cost = Cost([place.shape for place in inputs.places.values()])
    cost.float_inputs = sum(place.dtype.is_floating_point for place in inputs.places.values())
    cost.drawn, cost.takes_integers = inputs.drawn, inputs.takes_integers
    cost.held = cost.elements = sum(map(math.prod, cost.input_shapes))
    cost.largest = max(map(math.prod, cost.input_shapes), default=0)
    try:
        model = workload.model(META)
        cost.parameters = sum(parameter.numel() for parameter in model.parameters())
        cost.held = cost.elements = cost.elements + cost.parameters + sum(each.numel() for each in model.buffers())
        meter = _Meter(cost, _OPERATORS_TRACED if workload.task.workloads else math.inf)
        with workload.blamed("in forward()"), contextlib.suppress(_Enough), META, _WholeSequences(cost), meter:
            cost.largest = max([cost.largest, *(each.numel() for each in tensors_in(call_forward(model, inputs)))])
        cost.traced = True
    except InputError as error:
        cost.refused = not isinstance(error, NeedsData)
    return cost


class _WholeSequences(Placement):
    """A recurrent layer is counted at once: traced step by step, one takes tens of thousands of operators."""

    def __init__(self, cost: Cost) -> None:
        super().__init__(META)
        self._cost = cost

    def call(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if getattr(func, "__name__", "") not in _RECURRENT or len(args) != 9 or not isinstance(args[3], bool):
            return func(*args, **kwargs)
        x, state, weights, bidirectional, batch_first = args[0], tensors_in(args[1]), args[2], args[7], args[8]
        func(x[:, :1] if batch_first else x[:1], *args[1:])  # for what it refuses
        steps = x.shape[0] * x.shape[1]
        self._cost.products += steps * sum(each.numel() for each in weights)
        self._cost.elements += steps * sum(each.shape[0] for each in weights)
        return x.new_empty(*x.shape[:2], state[0].shape[-1] * (1 + bidirectional)), *map(torch.empty_like, state)


class _Enough(BaseException):
    pass


class _Meter(EagerDispatchMode):
    def __init__(self, cost: Cost, operators: float) -> None:
        super().__init__()
        self.cost, self._operators_left = cost, operators

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._operators_left -= 1
        if self._operators_left < 0:
            raise _Enough
        result = func(*args, **kwargs or {})
        outputs, inputs = tensors_in(result), tensors_in(args)
        if func.is_view or not outputs:
            return result
        self.cost.elements += outputs[0].numel()
        self.cost.lengths.update(outputs[0].shape)
        self.cost.empty_results += not outputs[0].numel()
        name = func.overloadpacket.__name__
        if name in ("mm", "bmm", "addmm", "baddbmm", "mv", "dot"):
            length = inputs[-2].shape[-1]
            self.cost.products += length * outputs[0].numel()
        elif name == "convolution":
            length = math.prod(inputs[1].shape[1:])
            self.cost.products += length * (inputs[0] if args[6] else outputs[0]).numel()
        elif name in ("_softmax", "_log_softmax", "_safe_softmax", "cumsum", "cumprod"):
            length = inputs[0].shape[args[1]] if inputs[0].dim() else 1
        else:  # a reduction's result, or a norm's statistics, is smaller than its input by the length
            length = inputs[0].numel() // max(1, outputs[min(1, len(outputs) - 1)].numel()) if inputs else 1
        if name.endswith("_norm") and len(outputs) > 1:
            self.cost.shortest_norm = min(self.cost.shortest_norm, length)
        self.cost.reduction_length = max(self.cost.reduction_length, length)
        return result
