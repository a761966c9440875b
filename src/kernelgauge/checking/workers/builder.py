"""Work that needs no device, in processes of its own: it overlaps, and NVRTC can't be interrupted."""

import itertools

from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.task.cost import measure_cost
from kernelgauge.task.recipe import Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.resize import Budget, Resizer, choose_shapes

# For the emulator: a check of this size takes a few seconds. Up to the second, a problem is left as it is stated.
_SMALL = Budget(elements=2**19, products=2**23)
_SMALL_ENOUGH = Budget(elements=2**21, products=2**26)


class Builder:
    def build(self, extension: Extension, target: Target) -> Built:
        return build(extension, target)

    def shapes(self, task: Task, wanted: bool, level: int) -> Shapes:
        if not wanted:
            return Shapes([], [], has_weights=measure_cost(task, {}).parameters > 0)
        return choose_shapes(task, _SMALL, _SMALL_ENOUGH, level)

    def in_whole_tiles(self, task: Task, sizes: Sizes, tilings: list[list[int]]) -> list[Sizes]:
        """The first that fits, if any: each costs a trace of the model."""
        return list(itertools.islice(Resizer(task).in_whole_tiles(sizes, tilings, _SMALL_ENOUGH), 1))
