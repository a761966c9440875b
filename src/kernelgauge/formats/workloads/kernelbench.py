"""KernelBench's files: `Model`, `get_inputs()` and `get_init_inputs()`, answered by a `ModelNew`."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from kernelgauge.base.errors import InputError
from kernelgauge.task.code import Code, Solution
from kernelgauge.task.dropout import dropping_calls, dropping_layers, drops_out_in_attention, without_dropout
from kernelgauge.task.inputs import Tree
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.task import Task
from kernelgauge.task.workload import CPU, META, WEIGHTS_SEED, Scripted, Workload, seed_everything, tree_for


class KernelBenchWorkload(Workload):
    entry = "ModelNew"
    # Only what is returned counts there, and `x.relu_()` is just a way to compute it.
    returned_argument = "scratch"
    keeps_dropout = False  # its models are in training mode by oversight, and most solutions leave dropout out

    def __init__(self, task: Task, sizes: Sizes, home: torch.device) -> None:
        super().__init__(task, sizes, CPU)
        for name in ("Model", task.getter, "get_init_inputs"):
            if not callable(self._namespace.get(name)):
                hint = "It defines ModelNew: is it a solution? " if "ModelNew" in self._namespace else ""
                raise InputError(
                    f"The problem {task.name} does not define {name}. {hint}"
                    "A problem needs Model, get_inputs() and get_init_inputs(). Name a plain function as FILE.py:NAME."
                )

    def shared_names(self, solution: Code) -> dict[str, Any]:
        """KernelBench runs a solution in its problem's namespace, and some lean on its imports and sizes."""
        return {name: each for name, each in self._namespace.items() if name[:2] != "__" and name != "ModelNew"}

    def _draw(self, recipe: Recipe) -> Tree:
        drawn = self._namespace[self.task.getter]()
        if not isinstance(drawn, (list, tuple, dict)):
            raise TypeError(f"it must return a list of arguments, not {type(drawn).__name__}")
        args, kwargs = ([], drawn) if isinstance(drawn, dict) else (drawn, {})
        forward = getattr(self._namespace["Model"], "forward", lambda self: None)
        return tree_for(functools.partial(forward, None), args, kwargs)

    def model(self, device: torch.device, seed: int = WEIGHTS_SEED, *, drawn_there: bool = False) -> torch.nn.Module:
        home = device if drawn_there or device == META else CPU
        with self.blamed("while Model was constructed"):
            with home, Placement(home):
                model = self._construct(self._namespace["Model"], seed)
            in_attention = drops_out_in_attention(self.task.source)
            self.drops_out = bool(dropping_layers(model) or in_attention or self._dropout_rates)
            return without_dropout(model).to(device)

    def construct(self, entry: Callable[..., Any], seed: int) -> torch.nn.Module:
        return self._construct(entry, seed)

    def in_a_script(self, solution: Solution, seed: int) -> Scripted:
        candidate = f"build(attrgetter({solution.entry or self.entry!r})(solution))"
        return Scripted("build(problem.Model)", candidate, self._without_rates(seed), shares_names=True)

    def _without_rates(self, seed: int) -> list[Any]:
        """A kernel with dropout of its own has no layer for us to switch off."""
        rates = self._dropout_rates
        return [0.0 if place in rates else each for place, each in enumerate(self.init_inputs(seed))]

    def _construct(self, model_class: Callable[..., torch.nn.Module], seed: int) -> torch.nn.Module:
        """As KernelBench does: on the CPU and from a fixed seed, so that both models draw the same weights."""
        arguments = self._without_rates(seed)
        seed_everything(seed)
        with torch.no_grad():
            model = model_class(*arguments)
        return model.to(getattr(torch, self.task.cast_to)) if self.task.cast_to else model

    def init_inputs(self, seed: int = WEIGHTS_SEED) -> list[Any]:
        with self.blamed("in get_init_inputs()"), Placement(CPU):
            seed_everything(seed)
            return list(self._namespace["get_init_inputs"]())

    @functools.cached_property
    def _dropout_rates(self) -> list[int]:
        """The places of those among the constructor's arguments."""
        arguments = self.init_inputs()

        def dropping(given: list[Any]) -> int:
            with META, Placement(META):
                model = self._namespace["Model"](*given)
            return dropping_layers(model) + dropping_calls(model, self.task.source)

        places = []
        for place in (i for i, each in enumerate(arguments) if isinstance(each, float) and 0 < each < 1):
            with contextlib.suppress(Exception):
                if dropping([*arguments[:place], 0.0, *arguments[place + 1 :]]) < dropping(arguments):
                    places.append(place)
        return places
