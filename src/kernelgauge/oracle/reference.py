"""A task's reference at one set of sizes and weights, and the ways to run it."""

import contextlib
from collections.abc import Iterator, Sequence

import msgspec
import torch

from kernelgauge.base.errors import InputError
from kernelgauge.formats.opening import open_workload
from kernelgauge.oracle.exact import InFloat64
from kernelgauge.oracle.kinds import Kinds, kinds_of, with_special
from kernelgauge.oracle.observing import Behaviour, observe
from kernelgauge.task import weights
from kernelgauge.task.arguments import declared_for
from kernelgauge.task.call import Call, upstream_name
from kernelgauge.task.copying import copy_model
from kernelgauge.task.inputs import Inputs
from kernelgauge.task.layouts import draw_upstream, laid_out
from kernelgauge.task.numbers import SINGLE_OR_LESS
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.results import Left, Mismatch, Part
from kernelgauge.task.state import Snapshot
from kernelgauge.task.task import Task
from kernelgauge.task.workload import seed_everything, weights_seed

FORWARD_SEED = 0  # for a model that draws random numbers as it runs: a solution gets the same
_SEEDS_APART = 1_000_003

Results = dict[Part, torch.Tensor]
Mode = contextlib.AbstractContextManager[object] | None


class InvalidInput(Exception):
    """The validity gate's refusal: no solution could be judged fairly on this input."""


class Reference:
    def __init__(self, task: Task, recipe: Recipe, device: torch.device, *, drawn_there: bool = False) -> None:
        self.device = device
        self.workload = open_workload(task, recipe.sizes, device)
        self.model = self.workload.model(device, weights_seed(recipe), drawn_there=drawn_there)
        self.constant_parameters = weights.constant_parameters(self.model) if recipe.other_weights else []
        weights.redraw(self.model, self.constant_parameters, weights_seed(recipe))
        self.forward_seed = FORWARD_SEED
        self.behaviour: Behaviour | None = None  # known after the first draw
        self._kinds: Kinds | None = None
        self.gaps: list[bool] = []  # which of the items that it returned were None

    @property
    def carries_state(self) -> bool:
        return bool(self.behaviour and self.behaviour.carries_state)

    @property
    def is_random(self) -> bool:
        return bool(self.behaviour and self.behaviour.is_random)

    @property
    def weights(self) -> list[torch.Tensor]:
        return [*self.model.parameters(), *self.model.buffers()]

    def draw(self, recipe: Recipe) -> Call:
        inputs, seen = self._inputs(recipe), self.behaviour
        if seen is None or seen.depends_on_values or [each.name for each in seen.arguments] != list(inputs.places):
            with self._running():
                seen = observe(self.workload, self.model, inputs)
            seen.carries_state |= self.carries_state
            self.behaviour = seen
        if recipe.integers != "own" and seen.needs_distinct:
            raise InvalidInput("where an index repeats, the order of writes decides the answer")
        earlier, written = [], {each.name for each in seen.arguments if each.written or each.poisoned}
        if recipe.layout != "own":  # not those that are written, for which `contiguous()` would be no answer
            inputs = laid_out(inputs, recipe.layout, written, self.device)
        for turn in range(1, 1 + recipe.earlier_calls * seen.carries_state):
            seed = (recipe.seed + turn * _SEEDS_APART) % 2**63
            other = self.workload.inputs(msgspec.structs.replace(recipe, seed=seed, altered_draws=0), self.device)
            earlier.append(other if _sizes_of(other) == _sizes_of(inputs) else inputs)
        if not seen.outputs:
            arguments = [msgspec.structs.replace(each, gradient=False) for each in seen.arguments]
            return Call(inputs, arguments, seen.rebound, earlier=earlier, any_type=self.workload.any_type)
        generator = torch.Generator(self.device).manual_seed(recipe.seed ^ _SEEDS_APART)
        upstream = {
            upstream_name(name): draw_upstream(*facts, recipe.upstream_layout, generator)
            for name, facts in seen.outputs.items()
        }
        inputs = inputs.beside(upstream, self.device)
        return Call(
            inputs, seen.arguments, seen.rebound, tuple(seen.outputs), seen.parameters, earlier, self.workload.any_type
        )

    def _inputs(self, recipe: Recipe) -> Inputs:
        inputs, task = self.workload.inputs(recipe, self.device), self.workload.task
        if recipe.special in ("none", "hidden"):
            return inputs
        if not self._kinds:
            snapshot = Snapshot(self.model)
            with self._running():
                self._kinds = kinds_of(self.model, inputs.copied(), self.workload)
            snapshot.restore()
        if not (special := with_special(inputs, recipe.special, self._kinds, recipe.seed)):
            raise InvalidInput("no argument is of that kind")
        for name in inputs.places:
            declared, values = declared_for(name, task.declared), special.tensors[name]
            if declared.is_bounded and not torch.equal(
                values, values.clamp(declared.low, declared.high).to(values.dtype)
            ):
                raise InvalidInput(f"it is outside the range that is declared for {name}")
        return special

    def run(self, call: Call, *modes: Mode) -> Results:
        """In the task's own precision. The call's inputs are left as they are."""
        versions = [each._version for name, each in call.inputs.tensors.items() if name not in call.written]
        results = self._make(self.on_copies(call), self.model, modes)
        if versions != [each._version for name, each in call.inputs.tensors.items() if name not in call.written]:
            raise InvalidInput("the reference updates an argument on this input that it leaves alone on others")
        return results

    def run_exactly(self, call: Call, mode: Mode = None, *, is_wide: bool = False) -> Results:
        wide = call if is_wide else call.on(Inputs.widened)
        model = copy_model(self.model)._apply(lambda each: each.double() if each.dtype in SINGLE_OR_LESS else each)
        return {part: each.double() for part, each in self._make(wide, model, (InFloat64(), mode)).items()}

    def on_copies(self, call: Call) -> Call:
        return call.on(lambda inputs: inputs.copied(only=call.written)) if call.written else call

    @contextlib.contextmanager
    def afresh(self, model: torch.nn.Module) -> Iterator[None]:
        """What is called inside leaves no trace in the model."""
        snapshot = Snapshot(model) if self.carries_state else None
        try:
            yield
        finally:
            if snapshot:
                snapshot.restore()

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        seed_everything(self.forward_seed)
        with self.workload.blamed("in forward()"), Placement(self.device):
            yield

    def _make(self, call: Call, model: torch.nn.Module, modes: Sequence[Mode]) -> Results:
        with self.afresh(model), self._running():
            with contextlib.ExitStack() as stack:
                for mode in filter(None, modes):
                    stack.enter_context(mode)
                results = self._named(call.make(model))
            # What it returns may be its state, which is about to be put back.
            return {
                part: each.clone(memory_format=torch.contiguous_format)
                if self.carries_state
                else each.to(self.device).contiguous()
                for part, each in results.items()
            }

    def _named(self, left: Left) -> Results:
        name, self.gaps = self.workload.task.name, left.gaps
        try:
            results = left.named(self.device)
        except Mismatch as mismatch:
            raise InputError(f"The problem {name} must return real tensors, and {mismatch}.") from None
        if not results or any(each.is_complex() for each in results.values()):
            raise InputError(f"The problem {name} must return real tensors, or update an argument in place.")
        return results


def _sizes_of(inputs: Inputs) -> list[int]:
    return list(map(len, inputs.memories))
