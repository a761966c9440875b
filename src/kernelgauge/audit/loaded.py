"""A subject loaded in a worker: its solution, its models and its recent cases."""

import contextlib
import copy
from typing import Any

import msgspec
import torch

from kernelgauge.audit.swap import Swap
from kernelgauge.audit.swapping import swapped
from kernelgauge.audit.triton_mutants import TERMS, load_mutant
from kernelgauge.devices.base import Device
from kernelgauge.devices.facts import Observation
from kernelgauge.devices.solution import Solution
from kernelgauge.errors import BuildError, UnsupportedError
from kernelgauge.oracle.case import Case, make_case
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.reference import Reference
from kernelgauge.problem.instance import Instance, weights_seed
from kernelgauge.problem.recipe import Recipe
from kernelgauge.run.records import Cell, Subject, Trial

_CASES_KEPT = 8  # on the emulator; on a GPU one may fill the memory


class LoadedSubject:
    def __init__(self, subject: Subject, device: Device, kernels: Kernels) -> None:
        self._problem = subject.problem
        self._device = device
        self._kernels = kernels
        self.solution = Solution(subject.solution, device, problem=Instance(subject.problem), terms=TERMS)
        self._references: dict[bytes, Reference] = {}
        self._models: dict[bytes, torch.nn.Module] = {}
        self._cases: dict[bytes, tuple[Case, list[int]]] = {}
        self._warm = False

    def case(self, recipe: Recipe) -> Case:
        key = msgspec.json.encode(recipe)
        if key not in self._cases:
            while len(self._cases) >= (_CASES_KEPT if self._device.emulated else 1):
                del self._cases[next(iter(self._cases))]
            case = make_case(self._reference(recipe), recipe, self._kernels)
            self._cases[key] = case, case.checksum()
        return self._cases[key][0]

    def warm_up(self, trial: Trial) -> None:
        """One unjudged call, in which a solution may build its extension or set itself up."""
        if not self._warm:
            inputs = self._reference(trial.recipe).instance.inputs(trial.recipe, self._device.torch_device)
            model = self._fresh_model(trial.recipe)
            with swapped(self.solution, None, self._device) as images:
                self.solution.observe(model, inputs, trial.conditions, None, images)
            self._warm = True

    def run(self, trial: Trial, swap: Swap | None = None, baseline_effort: float | None = None) -> Cell:
        case = self.case(trial.recipe)
        if swap and swap.solution:
            result, seen = self._run_triton_mutant(swap.solution, trial, baseline_effort)
        else:
            model = self._fresh_model(trial.recipe)
            with swapped(self.solution, swap, self._device) as images:
                result, seen = self.solution.observe(model, case.inputs, trial.conditions, baseline_effort, images)
        if seen.error:
            return Cell(seen)
        mismatch = case.mismatch(result)
        cell = Cell(seen, mismatch, [] if mismatch else case.compare(result))
        # On a GPU, a write that jumps the guard bands can land in the answer. The next cell then needs a new case.
        key = msgspec.json.encode(trial.recipe)
        suspect = seen.stray_writes or any(each.to_pytorch.by_candidate > 1e-4 for each in cell.comparisons)
        if suspect and not self._device.emulated and case.checksum() != self._cases[key][1]:
            del self._cases[key]
            self._references.clear()
            self._models.clear()
        return cell

    def _run_triton_mutant(self, source: str, trial: Trial, baseline_effort: float | None) -> tuple[Any, Observation]:
        reference, inputs = self._reference(trial.recipe), self.case(trial.recipe).inputs
        try:
            mutant = load_mutant(source, self._problem, self._device, self.solution.load_inline)
            model = mutant.model(reference.instance, trial.recipe, reference.constant_parameters)
            with contextlib.suppress(Exception), self._device.solution_scope():  # as in `_fresh_model`, for the bands
                model = copy.deepcopy(model)
            with swapped(self.solution, None, self._device) as images:
                return mutant.observe(model, inputs, trial.conditions, baseline_effort, images)
        except BuildError as error:  # at this shape
            return None, Observation(error=str(error))
        except UnsupportedError as error:  # nothing is known of it, so it is kept off a GPU
            return None, Observation(error=str(error), wild=True)

    def _reference(self, recipe: Recipe) -> Reference:
        key = _model_key(recipe)
        if key not in self._references:
            self._references[key] = Reference(self._problem, recipe, self._device.torch_device)
        return self._references[key]

    def _fresh_model(self, recipe: Recipe) -> torch.nn.Module:
        """A copy, so that what one mutant leaves in a weight or a workspace never reaches the next."""
        key, reference = _model_key(recipe), self._reference(recipe)
        if key not in self._models:
            self._models[key] = self.solution.model(reference.instance, recipe, reference.constant_parameters)
        self.solution.inherit_from(reference.instance)
        try:
            with self._device.solution_scope():
                return copy.deepcopy(self._models[key])
        except Exception:  # it holds something that can't be copied, such as a stream
            return self._models.pop(key)


def _model_key(recipe: Recipe) -> bytes:
    return msgspec.json.encode([recipe.sizes, recipe.other_weights, weights_seed(recipe)])
