"""One call, made in the same way of the reference and of a solution: forward, and then backward if it has gradients."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from kernelgauge.task.arguments import Argument
from kernelgauge.task.inputs import Inputs, Tree
from kernelgauge.task.results import Left, Mismatch, Part, returned_by_name
from kernelgauge.task.tensors import bits_of

Model = Callable[..., Any]
Ready = Callable[..., Left]  # given what to do between forward and backward, if anything


def upstream_name(output: str) -> str:
    return f"the upstream gradient of output{output}"


@dataclass(frozen=True)
class Call:
    inputs: Inputs  # with the upstream gradients
    arguments: list[Argument]
    rebound: tuple[str, ...] = ()  # places in the arguments' containers that the reference assigns to
    differentiated: tuple[str, ...] = ()  # the outputs that get an upstream gradient
    parameters: dict[str, tuple[int, ...]] = field(default_factory=dict)  # with their shapes, for their gradients
    earlier: list[Inputs] = field(default_factory=list)  # the calls that a fresh model makes first
    any_type: bool = False  # a result may have another type than the reference's, and is judged once it is cast

    @property
    def writable(self) -> set[str]:
        """A backward pass may work in its upstream gradient."""
        declared = {each.name for each in self.arguments if each.role != "read"}
        return declared | set(map(upstream_name, self.differentiated))

    @property
    def written(self) -> set[str]:
        return {each.name for each in self.arguments if each.written}

    def on(self, change: Callable[[Inputs], Inputs]) -> "Call":
        return replace(self, inputs=change(self.inputs), earlier=list(map(change, self.earlier)))

    def poison_destinations(self) -> None:
        for each in (each for each in self.arguments if each.poisoned):
            bits_of(self.inputs.tensors[each.name]).fill_(-1)

    def make(self, model: Model) -> Left:
        for inputs in self.earlier:
            call_forward(model, inputs)
        return self.ready(model)()

    def tree_with_sources(self) -> tuple[Tree, dict[str, Tensor]]:
        """The arguments, and the tensors that their gradients flow to."""
        given, sources = {}, {}
        for each in (each for each in self.arguments if each.gradient):
            tensor = self.inputs.tensors[each.name].detach()
            sources[each.name] = given[each.name] = (tensor.clone() if each.written else tensor).requires_grad_()
            if each.written:  # autograd lets no leaf be written
                with torch.enable_grad():
                    given[each.name] = tensor.copy_(sources[each.name])
        return self.inputs.tree(given), sources

    def ready(self, model: Model) -> Ready:
        """All that is no part of the call is done here, off the clock."""
        tree, sources = self.tree_with_sources()

        def run(between: Callable[[], object] = lambda: None) -> Left:
            sources.update(self._parameters_of(model))
            with torch.set_grad_enabled(bool(self.differentiated)):
                returned = model(*tree.args, **tree.kwargs)
            between()
            others: dict[Part, Any] = {}
            for each in (each for each in self.arguments if each.role in ("updated", "destination")):
                if each.written or each.role == "updated":
                    others[Part("updated", each.name)] = self.inputs.tensors[each.name]
            if self.rebound:
                leaves = tree.leaves()
                others |= {Part("updated", name): leaves.get(name) for name in self.rebound}
            if returned is None:  # it may answer in buffers that the reference has no use for
                unused = [each.name for each in self.arguments if each.role == "destination" and not each.written]
                returned = [self.inputs.tensors[name] for name in unused]
            return Left(returned, others | self._gradients(returned, sources))

        return run

    def _gradients(self, returned: Any, sources: dict[str, Tensor]) -> dict[Part, Tensor]:
        if not self.differentiated:
            return {}
        outputs, edges, upstream = dict(returned_by_name(returned)), [], []
        for name in self.differentiated:
            output, gradient = outputs.get(name), self.inputs.tensors[upstream_name(name)]
            if not isinstance(output, Tensor) or output.shape != gradient.shape:
                return {}  # which is reported as what it is
            if output.requires_grad:
                edges.append(get_gradient_edge(output))
                upstream.append(gradient)
        if not edges:
            raise Mismatch(
                "its output is not connected to autograd, so it has no gradient. Launch the kernels from a "
                "torch.autograd.Function that has a backward",
                Part("gradient", next(iter(sources))),
            )
        wanted = {name: each for name, each in sources.items() if each.requires_grad}
        found = dict(zip(wanted, backpropagate(edges, list(wanted.values()), upstream), strict=True))
        return {
            Part("gradient", name): torch.zeros_like(each) if found.get(name) is None else found[name]
            for name, each in sources.items()
        }

    def _parameters_of(self, model: Model) -> dict[str, Tensor]:
        """By name, or else by order among those of one shape, as equal seeds give them equal values."""
        if not self.parameters:
            return {}
        own: dict[str, Tensor] = dict(model.named_parameters()) if isinstance(model, torch.nn.Module) else {}
        found = {
            name: own.pop(name) for name, shape in self.parameters.items() if name in own and own[name].shape == shape
        }
        for name, shape in self.parameters.items():
            if name not in found:
                alike = [each for each in own if own[each].shape == shape]
                if not alike:
                    message = f"it has no parameter of shape {list(shape)} to take the gradient of {name}"
                    raise Mismatch(message, Part("gradient", name))
                found[name] = own.pop(alike[0])
        return {name: found[name] for name in self.parameters}


def backpropagate(edges: list[Any], sources: list[Tensor], upstream: list[Tensor]) -> tuple[Any, ...]:
    """Given tensors, a mode for PyTorch's functions would step aside for the whole backward pass. Edges keep it."""
    with torch.autograd.set_multithreading_enabled(False):
        ends = list(map(get_gradient_edge, sources))
        return torch.autograd.grad(edges, ends, upstream, allow_unused=True) if ends else ()


def call_forward(model: Model, inputs: Inputs) -> Any:
    tree = inputs.tree()
    with torch.no_grad():
        return model(*tree.args, **tree.kwargs)


def call_without_roles(model: Model, inputs: Inputs, differentiable: list[str]) -> None:
    """Where the reference has not been run to show them, so that any argument may be written."""
    if not differentiable:
        call_forward(model, inputs)
        return
    sources = {name: inputs.tensors[name].detach().requires_grad_() for name in differentiable}
    with torch.enable_grad():
        tree = inputs.tree({name: inputs.tensors[name].detach().copy_(each) for name, each in sources.items()})
        returned = [each for _, each in returned_by_name(model(*tree.args, **tree.kwargs))]
    outputs = [each for each in returned if isinstance(each, Tensor) and each.requires_grad]
    edges, upstream = list(map(get_gradient_edge, outputs)), list(map(torch.ones_like, outputs))
    backpropagate(edges, list(sources.values()) if edges else [], upstream)
