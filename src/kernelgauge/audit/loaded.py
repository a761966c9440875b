"""A subject loaded in a worker: its solution, its models and its recent cases."""

import copy

import msgspec
import torch

from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.devices.base import Device
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.hollow import HollowEmulator
from kernelgauge.devices.solution import Solution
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
        self.solution = Solution(subject.solution, device)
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
            self._device.observe(self._fresh_model(trial.recipe), inputs, trial.conditions, None, self._images())
            self._warm = True

    def run(self, trial: Trial, baseline_effort: float | None) -> Cell:
        case, model = self.case(trial.recipe), self._fresh_model(trial.recipe)
        result, seen = self._device.observe(model, case.inputs, trial.conditions, baseline_effort, self._images())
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

    def _images(self) -> list[LoadedImage]:
        return [each.module.kg_image for each in self.solution.load_inline.loaded if each.module]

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
        try:
            with self._device.solution_scope():
                return copy.deepcopy(self._models[key])
        except Exception:  # it holds something that can't be copied, such as a stream
            return self._models.pop(key)


class SpotCheck:
    """A subject at its stated sizes, on the hollow emulator."""

    def __init__(self, subject: Subject, device: HollowEmulator) -> None:
        self.subject = subject
        self._device = device
        instance = Instance(subject.problem)
        try:
            self._solution = Solution(subject.solution, device)
            self._model = self._solution.model(instance, Recipe(), [])
        finally:
            device.end()  # or the emulator, which this process shares, would stay hollow
        self._inputs = instance.inputs(Recipe(), device.torch_device)
        self._original = self._device.observe(self._model, self._inputs, Conditions())[1]

    def run(self, swap: tuple[Extension, Built] | None) -> Observation:
        if swap is None:
            return self._original
        with self._solution.swapped(*swap):
            return self._device.observe(self._model, self._inputs, Conditions())[1]


def _model_key(recipe: Recipe) -> bytes:
    return msgspec.json.encode([recipe.sizes, recipe.other_weights, weights_seed(recipe)])
