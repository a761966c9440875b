"""What is wrong with a problem itself, or with KernelBench's tolerance on it. Runs in a worker."""

import bisect
import dataclasses
import functools
import math

import torch
from msgspec.structs import replace

from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.devices.base import Device
from kernelgauge.lint.problems import Finding, Linted, LinterCalls
from kernelgauge.oracle.case import Case, make_case
from kernelgauge.oracle.facts import Legality
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.legal import legal_arithmetic
from kernelgauge.oracle.orders import Orders
from kernelgauge.oracle.precision import Precision
from kernelgauge.oracle.reference import InvalidInput, Reference
from kernelgauge.oracle.service import OracleService
from kernelgauge.task.call import Call
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import same_bits
from kernelgauge.trials.plan import sharpening_recipes
from kernelgauge.trials.protocols import kernelbench_protocols
from kernelgauge.trials.resize import Budget, Resizer

# With no GPU. No kernel is emulated, so this can be larger than for a check.
_BUDGETS = [Budget(elements=2**22, products=2**27), Budget(elements=2**26, products=2**33)]
_SCALES = (1, 3, 10, 30, 100, 300, 1000, 3000, 10000)
_LEGALITY = Legality(one_pass_variance=False)
_SAME = 1e-11  # float64 results that differ by less are the same but for rounding
_PROBES = 2**20  # elements of each output that are kept to compare runs by


class Linter(OracleService, LinterCalls):
    def lint(self, task: Task) -> Linted:
        sizes: Sizes | None = {}
        if not self._device.can.runs_stated_sizes:
            resizer = Resizer(task)
            fitting = (found for each in _BUDGETS if (found := resizer.shrunk(each, keep_reductions=True)) is not None)
            if (sizes := next(fitting, None)) is None:
                raise UnsupportedError(f"The problem {task.name} can't be shrunk enough for the CPU. Use a GPU.")
        linted = Linted(task.name, [], self._device.emulated, sizes or {})
        with self._memory_blamed(task):
            _Examination(task, self._device, self._kernels, linted).run()
        self._return_memory()
        return linted


class _Examination:
    def __init__(self, task: Task, device: Device, kernels: Kernels, linted: Linted) -> None:
        self._own = Recipe(sizes=linted.shrunk_to)
        self._reference = Reference(task, self._own, device.torch_device)
        self._kernels = kernels
        self._linted = linted

    def run(self) -> None:
        self._reference.draw(self._own)
        if self._reference.is_random:
            self._find(
                "nondeterministic", "It draws random numbers. A kernel that draws its own is judged by distribution."
            )
        try:
            ranges = self._ranges_and_doubts()
        except InvalidInput as refusal:
            return None if self._reference.is_random else self._find("unrefereeable", f"On its own inputs, {refusal}.")
        self._tolerances(ranges)
        self._dependence()
        if not any(self._is_sharp(recipe) for recipe in sharpening_recipes(self._own.sizes)):
            self._find("unrefereeable", "No input tells its answer from zeros, a constant or a lower precision.")
        return self._ceilings()

    def _case(self, recipe: Recipe) -> Case:
        return make_case(self._reference, recipe, self._kernels, _LEGALITY)

    def _ranges_and_doubts(self) -> list[tuple[float, float]]:
        """Each output's least and greatest value, over two draws of the problem's own inputs."""
        case = self._case(self._own)
        worst = max(each.to_float64.by_candidate for each in case.compare(case.pytorch))
        tolerances = [each.compare.atol for each in kernelbench_protocols()]
        if worst > max(tolerances):
            self._find(
                "unrefereeable", f"PyTorch's own result needs a tolerance of {worst:.2g} to pass its float64 run."
            )
        self._reference.forward_seed += 1
        again = case.compare(list(self._reference.run(case.call).values()))
        self._reference.forward_seed -= 1
        if self._reference.workload.drops_out:
            self._find("nondeterministic", "It has dropout, and KernelBench leaves models in training mode.")
        elif max(each.to_pytorch.by_candidate for each in again) > max(min(tolerances), 4 * worst):
            self._find("nondeterministic", "Two runs on one input differ.")
        extremes = [_extremes(each) for each in case.pytorch]
        del case
        other = self._reference.run(self._reference.draw(replace(self._own, seed=1))).values()
        pairs = zip(extremes, map(_extremes, other), strict=True)
        return [(min(first[0], second[0]), max(first[1], second[1])) for first, second in pairs]

    def _tolerances(self, ranges: list[tuple[float, float]]) -> None:
        largest = max(max(-low, high) for low, high in ranges)
        vacuous = []
        for protocol in kernelbench_protocols():
            tolerance = protocol.compare.atol
            self._linted.blind_band[protocol.name] = tolerance * (1 + 1 / largest) if largest else None
            if largest <= tolerance:
                vacuous.append(f"zeros pass at {tolerance:.0e} ({protocol.name})")
            elif all((high - low) / 2 <= tolerance * (1 + abs(high + low) / 2) for low, high in ranges):
                vacuous.append(f"a constant passes at {tolerance:.0e} ({protocol.name})")
        if vacuous:
            text = "; ".join(vacuous).replace("e-0", "e-")
            self._find("vacuous_tolerance", f"{text[0].upper()}{text[1:]}.")

    def _dependence(self) -> None:
        """In float64, on signed inputs too, since a ReLU or a clamp can hide an input that matters."""
        changed: set[str] = set()
        differing: set[str] = set()
        for kind in (self._own, replace(self._own, distribution="normal", scale=4)):
            first, second = self._reference.draw(kind), self._reference.draw(replace(kind, seed=1)).inputs.tensors
            names = [each.name for each in first.arguments if each.role != "destination"]
            places = [name for name in names if not same_bits(first.inputs.tensors[name], second[name])]
            differing.update(places)
            base = self._probe(first)
            for place in set(places) - changed:
                other = first.inputs.beside({place: second[place]}, self._reference.device)
                mixed = self._probe(dataclasses.replace(first, inputs=other))
                if not all(
                    a.shape == b.shape and torch.allclose(a, b, _SAME, _SAME, True)
                    for a, b in zip(base, mixed, strict=True)
                ):
                    changed.add(place)
            if changed == differing:
                break
        if differing and not changed:
            self._find("constant_output", "Its output is the same whatever its inputs are.")
        for place in sorted(differing - changed) if changed else []:
            self._find("ignored_input", f"Its input {place} has no effect on the output.")

    def _ceilings(self) -> None:
        needed = functools.cache(self._tolerance_needed)
        for protocol in kernelbench_protocols():  # by bisection, since each scale costs a run and errors grow with it
            passing = bisect.bisect_right(_SCALES, protocol.compare.atol, key=needed)
            self._linted.ceiling[protocol.name] = _SCALES[passing] if passing < len(_SCALES) else None

    def _tolerance_needed(self, scale: float) -> float:
        """For the least exact honest kernel to pass against PyTorch. This takes no float64 run."""
        reference = self._reference
        arithmetic = legal_arithmetic(
            reference.model, Orders(self._kernels, reference.device, 0), _LEGALITY, Precision()
        )
        try:
            call = reference.draw(replace(self._own, distribution="normal", scale=scale))
            pairs = list(zip(reference.run(call, arithmetic).values(), reference.run(call).values(), strict=True))
        except (InputError, InvalidInput):
            return math.inf
        if any(legal.shape != own.shape for legal, own in pairs):
            return math.inf
        return max(self._kernels.compare(legal, own, own.double(), 1).to_pytorch.by_candidate for legal, own in pairs)

    def _is_sharp(self, recipe: Recipe) -> bool:
        try:
            return any(bound.sharp or bound.telling_ulp for bound in self._case(recipe).bounds)
        except InvalidInput:
            return False

    def _probe(self, call: Call) -> list[torch.Tensor]:
        return [
            each.view(-1)[:: 1 + each.numel() // _PROBES | 1].clone()
            for each in self._reference.run_exactly(call).values()
        ]

    def _find(self, kind: str, detail: str) -> None:
        if all(each.kind != kind or kind == "ignored_input" for each in self._linted.findings):
            self._linted.findings.append(Finding(kind, detail))


def _extremes(tensor: torch.Tensor) -> tuple[float, float]:
    return (float(tensor.min()), float(tensor.max())) if tensor.numel() else (0.0, 0.0)
