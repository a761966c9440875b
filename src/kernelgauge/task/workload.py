"""A task at one set of sizes. Each format has a subclass, which says how its inputs and its models are made."""

import abc
import contextlib
import inspect
import random
import types
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy.random  # by name, or each worker would import it again
import torch

from kernelgauge.base.errors import InputError, KernelgaugeError, OutOfMemoryError, summarise
from kernelgauge.compat.dropout import dropout_kept
from kernelgauge.compat.seeding import seeds_mixed_with
from kernelgauge.compat.torch_errors import is_out_of_memory, needs_data
from kernelgauge.task.arguments import Argument, Declared, Role, declared_for, require_known
from kernelgauge.task.code import Code, Solution
from kernelgauge.task.constants import rewrite_constants
from kernelgauge.task.drawing import Drawing
from kernelgauge.task.dropout import without_dropout
from kernelgauge.task.importing import Imports, find_entry, line_of, new_module
from kernelgauge.task.inputs import Inputs, Tree
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe, Sizes, describe_sizes, resized
from kernelgauge.task.source import parse_python
from kernelgauge.task.task import Task
from kernelgauge.task.unpacking import on_disk
from kernelgauge.task.weights import ConstantParameter, redraw

CPU = torch.device("cpu")
META = torch.device("meta")
WEIGHTS_SEED = 42  # KernelBench's


def seed_everything(seed: int) -> None:
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    # Not torch.manual_seed, which takes a millisecond to leave word for every device that is not in use.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.default_generators[0].manual_seed(seed)


def weights_seed(recipe: Recipe) -> int:
    if recipe.weights_seed is not None:
        return recipe.weights_seed
    return recipe.seed if recipe.other_weights else WEIGHTS_SEED


class Scripted(NamedTuple):
    """The first two are Python expressions, in the names that `checking/workers/reproduce.py.in` defines."""

    reference: str
    candidate: str
    init_inputs: Sequence[Any] = ()
    constants: Mapping[str, Any] = {}  # to set in the task's module
    shares_names: bool = False  # a solution starts with that module's
    shares_weights: bool = False  # by name


class Workload(abc.ABC):
    entry: str  # what a solution defines, unless its user names another
    drops_out = False  # as the task is written; known once a model is made
    returned_argument: Role = "updated"  # one that the reference rewrites whole, and returns as its only output
    keeps_dropout = True  # or else both sides have it switched off
    stored: Collection[str] = ()  # the arguments that are read from a file
    any_type = False  # its benchmark takes an output of any type

    def __init__(self, task: Task, sizes: Sizes, home: torch.device) -> None:
        """Tensors that it asks CUDA for as it is imported are made on `home`."""
        self.task, self._sizes, self._filename = task, sizes, f"<{task.name}>"
        self.listed, self.code = task.listed(sizes), on_disk(task.code)
        self._bound = dict(self.listed.sizes + self.listed.constants) | resized(sizes)
        self._codes = [self.code, *map(on_disk, filter(None, [task.reference]))]
        self.imports = Imports(*self._codes)
        with self.blamed("while it was imported"), Placement(home):
            self._module = self._import()
        self._namespace = vars(self._module)

    def _import(self) -> types.ModuleType:
        task = self.task
        module = new_module("problem", self.code.path, self._filename, task.source)
        tree = parse_python(task.source, self._filename)
        tree = tree if task.workloads else rewrite_constants(tree, self._sizes, task.getter)
        exec(compile(tree, self._filename, "exec"), vars(module))
        return module

    @abc.abstractmethod
    def _draw(self, recipe: Recipe) -> Tree:
        """Its random draws follow the recipe by themselves."""

    @abc.abstractmethod
    def model(self, device: torch.device, seed: int = WEIGHTS_SEED, *, drawn_there: bool = False) -> torch.nn.Module:
        """The reference. Drawn on a GPU, large weights come a hundred times sooner, but are not a solution's."""

    @abc.abstractmethod
    def construct(self, entry: Callable[..., Any], seed: int) -> torch.nn.Module:
        """A solution's model, from what it defines, with the reference's weights."""

    @property
    def reference_source(self) -> str:
        return (self.task.reference and self.task.reference.source) or self.task.source

    def around(self, solution: Code) -> list[Code]:
        """Whose neighbours a solution may import, the nearest first. A benchmark's own files can't be shadowed."""
        return [*self._codes, solution] if self.task.workloads else [solution, *self._codes]

    def entry_in(self, module: object, code: Solution) -> Callable[..., Any] | None:
        """What a solution defines, as something that takes the task's arguments."""
        return find_entry(module, code.entry or self.entry)  # type: ignore[no-any-return]

    def solution_model(
        self, entry: Callable[..., Any], device: torch.device, recipe: Recipe, constants: list[ConstantParameter]
    ) -> torch.nn.Module:
        """With the weights that the reference has under this recipe. `constants` are the reference's."""
        model = self.construct(entry, weights_seed(recipe))
        if recipe.other_weights:
            redraw(model, constants, weights_seed(recipe))
        return (model if self.keeps_dropout else without_dropout(model)).to(device)

    def amended(self, seen: Argument) -> Argument:
        """With what the format knows of an argument, beyond what the reference shows."""
        return seen

    def complaint(self, inputs: Inputs, got: list[torch.Tensor], expected: list[torch.Tensor]) -> str | None:
        """That of its benchmark's own check, of what was returned. Empty if it has none, and None if it isn't known."""
        return None

    @abc.abstractmethod
    def in_a_script(self, solution: Solution, seed: int) -> Scripted:
        """How a script that has only PyTorch calls both sides."""

    def shared_names(self, solution: Code) -> dict[str, Any]:
        """Those of the task's that this solution may use without defining them."""
        return {}

    def own_objects(self) -> dict[str, Any]:
        """Classes and functions that an argument may hold, and that another process knows only by these names."""
        return {name: each for name, each in self._namespace.items() if getattr(each, "__module__", "") == "problem"}

    def inputs(self, recipe: Recipe, device: torch.device) -> Inputs:
        with self.blamed(f"in {self.task.getter}()"):
            with device, Drawing(recipe, device, self.task.range) as drawing, seeds_mixed_with(recipe.seed):
                seed_everything(recipe.seed)
                tree = self._draw(recipe)
            inputs = Inputs.of(tree, device)
            leaves = tree.leaves()
            unfilled = frozenset(name for name in inputs.places if drawing.left_empty(leaves[name]))
            origins = {name: number for name in inputs.places if (number := drawing.origin_of(leaves[name]))}
            inputs = replace(inputs, unfilled=unfilled, origins=origins)
        require_known(self.task.declared, list(inputs.places), self.task.name)
        if cast_to := self.task.cast_to:
            floats = {name: each for name, each in inputs.tensors.items() if each.is_floating_point()}
            inputs = inputs.beside({name: each.to(getattr(torch, cast_to)) for name, each in floats.items()}, device)
        if self.task.declared and not recipe.has_own_values and device != META:
            inputs = inputs.copied()  # some may be the task's own globals
            for name, tensor in inputs.tensors.items():
                _keep_in_range(tensor, declared_for(name, self.task.declared))
        return inputs

    def differentiable(self, inputs: Inputs) -> list[str]:
        """The arguments whose gradients are asked for."""
        found = []
        for name, place in inputs.places.items():
            declared = declared_for(name, self.task.declared).gradient
            wanted = place.requires_grad or self.task.backward if declared is None else declared
            found += [name] * (wanted and place.dtype.is_floating_point and place.dtype.itemsize > 1)
        return found

    @contextlib.contextmanager
    def blamed(self, doing: str) -> Iterator[None]:
        """Report what goes wrong inside as the problem's fault, at its own line."""
        try:
            with self.imports.active(), dropout_kept(self.keeps_dropout):
                yield
        except KernelgaugeError:
            raise
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error):
                raise OutOfMemoryError(
                    f"The problem {self.task.name} is too large for this machine: it ran out of memory {doing}. "
                    "Stop whatever else holds that memory, lower its sizes, or use a device with more."
                ) from None
            line = line_of(error, self._filename)
            place = f", at line {line}" if line else ""
            message = f"The problem {self.task.name} raised {doing}{place}: {summarise(error)}"
            if resized(self._sizes):
                where = f"That was at {describe_sizes(self._sizes)}, not at its stated sizes"
                message = f"{message.rstrip('.')}. {where}. If it can't be resized so, use a GPU."
            raise (NeedsData if needs_data(error) else InputError)(message) from None


class NeedsData(InputError):
    """It was run on the meta device, and looked at a value."""


def tree_for(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Tree:
    """With each argument named as `function` names it."""
    names = [f"argument{index}" for index in range(len(args))]
    with contextlib.suppress(ValueError):  # a built-in has no signature
        for index, each in enumerate(list(inspect.signature(function).parameters.values())[: len(args)]):
            if each.kind == each.VAR_POSITIONAL:
                names[index:] = [f"{each.name}[{place}]" for place in range(len(args) - index)]
            elif each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                names[index] = each.name
    return Tree(list(args), kwargs, names)


def _keep_in_range(values: torch.Tensor, declared: Declared) -> None:
    """Mirrored at a bound before it is clamped, so that a gate which is never positive is not mostly zero."""
    if declared.is_bounded and values.dtype != torch.bool:
        wide = values.double() if values.itemsize == 1 or not values.is_floating_point() else values
        inside = wide.clamp(declared.low, declared.high)
        values.copy_((2 * inside - wide).clamp_(declared.low, declared.high))
