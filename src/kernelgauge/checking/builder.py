"""Work that needs no device, in processes of its own: it overlaps, and NVRTC can't be interrupted."""

import itertools

from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.problem.cost import measure_cost
from kernelgauge.problem.recipe import Shapes, Sizes
from kernelgauge.problem.resize import Budget, Resizer, choose_shapes
from kernelgauge.problem.source import Problem

# For the emulator: a check of this size takes a few seconds. Up to the second, a problem is left as it is stated.
_SMALL = Budget(elements=2**19, products=2**23)
_SMALL_ENOUGH = Budget(elements=2**21, products=2**26)


class Builder:
    def build(self, extension: Extension, target: Target) -> Built:
        return build(extension, target)

    def shapes(self, problem: Problem, wanted: bool, rung: int) -> Shapes:
        if not wanted:
            return Shapes([], [], has_weights=measure_cost(problem, {}).parameters > 0)
        return choose_shapes(problem, _SMALL, _SMALL_ENOUGH, rung)

    def in_whole_tiles(self, problem: Problem, sizes: Sizes, tilings: list[list[int]]) -> list[Sizes]:
        """The first that fits, if any: each costs a trace of the model."""
        return list(itertools.islice(Resizer(problem).in_whole_tiles(sizes, tilings, _SMALL_ENOUGH), 1))
