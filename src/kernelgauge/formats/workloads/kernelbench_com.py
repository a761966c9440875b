"""kernelbench.com: KernelBench's `Model` on both sides, at listed shapes, with weights that go by `state_dict`."""

import types
from collections.abc import Callable
from typing import Any

import msgspec
import torch
from torch.overrides import TorchFunctionMode

from kernelgauge.formats.readers.kernelbench_com import Tolerance
from kernelgauge.formats.workloads import tolerances
from kernelgauge.formats.workloads.kernelbench import KernelBenchWorkload
from kernelgauge.task.code import Code, Solution
from kernelgauge.task.dropout import without_dropout
from kernelgauge.task.inputs import Inputs
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.weights import ConstantParameter, redraw
from kernelgauge.task.workload import WEIGHTS_SEED, Scripted, weights_seed

_BY_WIDTH = {1: 1e-1, 2: 1e-2}  # its tolerance for a float, unless the problem has its own
_OTHERWISE = 1e-4


class KernelBenchComWorkload(KernelBenchWorkload):
    entry = "Model"

    def _import(self) -> types.ModuleType:
        module = super()._import()
        vars(module).update(self._constants)
        return module

    @property
    def _constants(self) -> dict[str, Any]:
        return msgspec.json.decode(self.listed.facts, type=dict[str, Any]) | self._bound

    def in_a_script(self, solution: Solution, seed: int) -> Scripted:
        reference, candidate, arguments, *_ = super().in_a_script(solution, seed)
        return Scripted(f"{reference}.eval()", f"{candidate}.eval()", arguments, self._constants, shares_weights=True)

    def shared_names(self, solution: Code) -> dict[str, Any]:
        return {}

    def model(self, device: torch.device, seed: int = WEIGHTS_SEED, *, drawn_there: bool = False) -> torch.nn.Module:
        return super().model(device, seed, drawn_there=True).eval()

    def construct(self, entry: Callable[..., Any], seed: int) -> torch.nn.Module:
        with _Undrawn():
            return super().construct(entry, seed).eval()

    def solution_model(
        self, entry: Callable[..., Any], device: torch.device, recipe: Recipe, constants: list[ConstantParameter]
    ) -> torch.nn.Module:
        reference = self.model(device, weights_seed(recipe))
        redraw(reference, constants, weights_seed(recipe))
        model = without_dropout(self.construct(entry, weights_seed(recipe))).to(device)
        model.load_state_dict(reference.state_dict(), strict=True)
        return model

    def complaint(self, inputs: Inputs, got: list[torch.Tensor], expected: list[torch.Tensor]) -> str | None:
        given = msgspec.json.decode(self.task.facts, type=dict[str, Tolerance])
        for ours, theirs in zip(got, expected, strict=True):
            usual = _BY_WIDTH.get(theirs.itemsize, _OTHERWISE) if theirs.is_floating_point() else 0
            limit = given.get(str(theirs.dtype).removeprefix("torch."), Tolerance(usual, usual))
            if not tolerances.is_finite(ours):
                return "its output holds NaN or an infinity"
            count, worst = tolerances.beyond(ours, theirs, lambda own, _: limit.atol + limit.rtol * own)  # noqa: B023
            if count and not theirs.is_floating_point() and len(expected) > 1:
                return None  # such as a top-k's places, which its check.py may judge by the values that they select
            if count:
                return tolerances.describe(count, worst, ours.numel(), f"atol {limit.atol:g} and rtol {limit.rtol:g}")
        return ""


class _Undrawn(TorchFunctionMode):
    """A solution's parameters are about to be overwritten, and drawing a billion on the CPU takes ten seconds."""

    def __torch_function__(self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        filled = args[0] if args else (kwargs or {}).get("tensor")
        if getattr(func, "__name__", "").endswith(("normal_", "uniform_")) and isinstance(filled, torch.nn.Parameter):
            return filled
        return func(*args, **kwargs or {})
