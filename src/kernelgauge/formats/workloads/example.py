"""Two functions and an example of their arguments, all in this process: what `assert_matches` is given."""

import contextlib
import inspect
import types
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import torch

from kernelgauge.base.errors import InputError
from kernelgauge.formats.workloads.function import FunctionWorkload, misfit, takes_arguments
from kernelgauge.task.arguments import Argument
from kernelgauge.task.code import Code
from kernelgauge.task.draws import Draws
from kernelgauge.task.inputs import Inputs, Tree, objects_in
from kernelgauge.task.numbers import SINGLE_OR_LESS
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.task import Task
from kernelgauge.task.workload import Workload, tree_for


class _Example(NamedTuple):
    candidate: Callable[..., Any]
    reference: Callable[..., Any]
    tree: Tree


_examples: dict[str, _Example] = {}  # by the source of a task, which is only a mark


@contextlib.contextmanager
def example_task(
    candidate: Callable[..., Any], reference: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[Task]:
    tree, name = tree_for(takes_arguments(reference), args, kwargs), getattr(reference, "__name__", "the reference")
    if complaint := misfit(reference, tree):
        raise InputError(f"The reference {name} can't take these arguments: {complaint}.")
    task = Task(name, f"# {uuid.uuid4().hex}", format="example", getter="its example", reference=Code("", name))
    _examples[task.source] = _Example(candidate, reference, tree)
    try:
        yield task
    finally:
        del _examples[task.source]


class ExampleWorkload(FunctionWorkload):
    def __init__(self, task: Task, sizes: Sizes, home: torch.device) -> None:
        self._example = _examples[task.source]
        self.entry, self._function = "candidate", self._example.reference
        Workload.__init__(self, task, sizes, home)

    def _import(self) -> types.ModuleType:
        return types.ModuleType("example")

    @property
    def reference_source(self) -> str:
        with contextlib.suppress(OSError, TypeError):
            is_library = getattr(self._function, "__module__", "").startswith("torch.")
            return "" if is_library else inspect.getsource(self._function)
        return ""

    def shared_names(self, solution: Code) -> dict[str, Any]:
        return {self.entry: self._example.candidate}

    def own_objects(self) -> dict[str, Any]:
        held = objects_in(self._example.tree)
        return {
            str(id(each)): each for each in (*map(type, held), *held) if isinstance(each, (type, types.FunctionType))
        }

    def _draw(self, recipe: Recipe) -> Tree:
        """Each float tensor is taken for a draw. What is not finite stays, since it is a mask."""
        inputs = Inputs.of(self._example.tree, torch.get_default_device()).copied()
        draws = Draws(recipe, torch.get_default_device())
        for index, dtype in _drawn_in(inputs).items():
            alone = [inputs.tensors[name] for name, place in inputs.places.items() if place.memory == index]
            values = alone[0] if len(alone) == 1 and alone[0].is_contiguous() else inputs.memories[index].view(dtype)
            with torch._C.DisableTorchFunction():
                values.copy_(torch.where(values.isfinite(), draws.followed(values.clone()), values))
        return inputs.tree(
            {name: inputs.tensors[name].requires_grad_() for name, each in inputs.places.items() if each.requires_grad}
        )

    def amended(self, seen: Argument) -> Argument:
        return msgspec.structs.replace(seen, poisoned=seen.role == "destination")

    def inputs(self, recipe: Recipe, device: torch.device) -> Inputs:
        """Nothing shows which were made by `torch.empty`, so any that the reference leaves alone may have been."""
        inputs = super().inputs(recipe, device)
        numbers = {memory: number for number, memory in enumerate(_drawn_in(inputs), 1)}
        origins = {name: numbers[each.memory] for name, each in inputs.places.items() if each.memory in numbers}
        return replace(inputs, unfilled=frozenset(inputs.places), origins=origins)


def _drawn_in(inputs: Inputs) -> dict[int, torch.dtype]:
    """The memories that hold more than one float."""
    floats = [each for each in inputs.places.values() if each.dtype in SINGLE_OR_LESS | {torch.float64}]
    return {each.memory: each.dtype for each in floats if len(inputs.memories[each.memory]) > each.dtype.itemsize}
