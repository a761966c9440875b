"""A subject's models at each set of sizes and weights. Drawing large weights takes seconds, so each is drawn once."""

import contextlib
import copy

import msgspec
import torch

from kernelgauge.devices.base import Device
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.oracle.reference import Reference
from kernelgauge.task.copying import copy_model
from kernelgauge.task.cost import Cost, measure_cost
from kernelgauge.task.dropout import without_dropout
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import tensors_in
from kernelgauge.task.workload import META, weights_seed

_MOST_DRAWN_ON_THE_CPU = 2**24  # weights of a grafted model; a billion take ten seconds there


class Models:
    def __init__(self, task: Task, solution: LoadedSolution, device: Device, *, grafted: bool) -> None:
        self._task, self._solution, self._device, self._grafted = task, solution, device, grafted
        self._references: dict[bytes, Reference] = {}
        self._originals: dict[bytes, torch.nn.Module] = {}
        self._costs: dict[str, Cost] = {}
        self._reseeded = b""  # a protocol has new weights for each trial, and only the latest are kept

    def cost(self, sizes: Sizes) -> Cost:
        """Tracing a network takes up to a second."""
        if str(sizes) not in self._costs:
            self._costs[str(sizes)] = measure_cost(open_workload(self._task, sizes))
        return self._costs[str(sizes)]

    def reference(self, recipe: Recipe) -> Reference:
        key = model_key(recipe)
        if key not in self._references:
            if reseeded := recipe.weights_seed is not None:
                self._references.pop(self._reseeded, None)
                self._originals.pop(self._reseeded, None)
                self._reseeded = key
            drawn_there = self._grafted and (reseeded or recipe.other_weights or self._has_large_weights(recipe))
            alike = self._references.get(model_key(Recipe(sizes=recipe.sizes)))
            self._references[key] = Reference(self._task, recipe, self._device.torch_device, drawn_there=drawn_there)
            self._references[key].behaviour = alike.behaviour if alike else None  # other weights change no role
        return self._references[key]

    def fresh(self, recipe: Recipe, mutant: LoadedSolution | None = None) -> torch.nn.Module:
        """A copy, so that what one mutant leaves in a weight or a workspace never reaches the next."""
        key, reference = model_key(recipe), self.reference(recipe)
        if key not in self._originals:
            self._originals[key] = self._original(recipe)
        if reference.carries_state:
            (mutant or self._solution).forget_calls()
        self._solution.inherit_from(reference.workload)
        model = self._of_mutant(mutant, recipe, self._originals[key]) if mutant else self._originals[key]
        try:
            with self._device.solution_scope():
                return copy_model(model)
        except Exception:  # it holds something that can't be copied, such as a stream
            del self._originals[key]
            return model

    def _has_large_weights(self, recipe: Recipe) -> bool:
        return all(self.cost(each).parameters > _MOST_DRAWN_ON_THE_CPU for each in ({}, recipe.sizes))

    def _original(self, recipe: Recipe) -> torch.nn.Module:
        reference = self.reference(recipe)
        if not self._grafted:
            return self._solution.model(reference.workload, recipe, reference.constant_parameters)
        model = copy.copy(reference.model)
        model.__class__ = self._solution.namespace["ModelNew"]  # which adds only a forward() to the problem's
        return model

    def _of_mutant(self, mutant: LoadedSolution, recipe: Recipe, original: torch.nn.Module) -> torch.nn.Module:
        """Over the original's tensors, if it can be constructed with no data."""
        reference = self.reference(recipe)
        with contextlib.suppress(Exception):
            mutant.install()
            mutant.inherit_from(reference.workload)
            with META, Placement(META):
                model = reference.workload.construct(mutant.called, weights_seed(recipe))
            for ours, theirs in zip(model.modules(), original.modules(), strict=True):
                vars(ours).update({name: each for name, each in vars(theirs).items() if tensors_in(each)})
            return without_dropout(model)
        return mutant.model(reference.workload, recipe, reference.constant_parameters)


def model_key(recipe: Recipe) -> bytes:
    return msgspec.json.encode([recipe.sizes, recipe.other_weights, weights_seed(recipe)])
