"""Work that needs no device, in processes of its own: it overlaps, and NVRTC can't be interrupted."""

from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.checking.messages import BuilderCalls
from kernelgauge.oracle.service import OracleService
from kernelgauge.task.recipe import Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials import resize


class Builder(BuilderCalls):
    def build(self, extension: Extension, target: Target) -> Built:
        return build(extension, target)

    def shapes(self, task: Task, level: int, stand_ins: bool, others: bool) -> Shapes:
        return resize.choose_shapes(task, level, stand_ins=stand_ins, others=others)

    def in_whole_tiles(self, task: Task, sizes: Sizes, tilings: list[list[int]]) -> list[Sizes]:
        return resize.in_whole_tiles(task, sizes, tilings)


class JudgesKernels(OracleService):
    def build(self) -> None:
        """For a confined judge, which can only read the cache."""
        assert self._kernels
