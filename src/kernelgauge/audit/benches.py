"""An audit's workers, as typed calls."""

import functools
from typing import TypeVar

from msgspec.structs import replace

from kernelgauge.audit.swap import Swap
from kernelgauge.base.errors import InputError, KernelgaugeError
from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.devices.facts import Observation
from kernelgauge.library.sites import Graft
from kernelgauge.mutate.mutations import Mutation, mutated_source
from kernelgauge.mutate.rule import UserRule
from kernelgauge.process.pool import Pool
from kernelgauge.process.worker import WorkerLost
from kernelgauge.run.records import Matrix, Mutant, Plan, Setting, Subject
from kernelgauge.task.recipe import Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Baseline, Cell, Trial

T = TypeVar("T")

# Mutants have deadlines of their own. These catch what those can't: a loop in Python or in host code.
SETUP_TIMEOUT_S = 600
_CELL_TIMEOUT_S = 120
_SPOT_CHECK_TIMEOUT_S = 60
_SOURCES_REMEMBERED = 512  # the library's kernels come back in one problem after another
_MOST_AT_ONCE = 32
_BATCH_S = 5  # at the original's pace, so that mutants which all nearly miss their deadlines still beat the timeout


def _effort(baseline: Baseline) -> float:
    return baseline.cell.observation.effort if baseline.cell else 0


def gpu_batch_size(baseline: Baseline) -> int:
    """Enough mutants for a GPU not to wait for this process, but a batch that times out is lost and run again."""
    seconds = _effort(baseline)
    return _MOST_AT_ONCE if seconds * _MOST_AT_ONCE <= _BATCH_S else max(1, int(_BATCH_S / seconds))


class Benches:
    """The workers of one device."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.mutations = functools.lru_cache(_SOURCES_REMEMBERED)(self._find_mutations)

    def setting(self) -> tuple[Setting, Target]:
        return self.pool.call("setting", tuple[Setting, Target], timeout_s=SETUP_TIMEOUT_S)

    def shapes(self, task: Task, level: int = 0) -> Shapes:
        return self._about(task, "shapes", Shapes, level)

    def graft(self, task: Task, target: Target) -> Graft:
        return self._about(task, "graft", Graft, target.kind != "rocm")

    def _about(self, task: Task, method: str, result: type[T], *rest: object) -> T:
        try:
            return self.pool.call(method, result, task, *rest, timeout_s=SETUP_TIMEOUT_S)
        except WorkerLost as lost:
            raise InputError(f"The problem {task.name} can't be loaded: {lost}.") from None

    def extensions(self, subject: Subject, trial: Trial) -> list[Extension]:
        return self.pool.call("extensions", list[Extension], subject, trial, timeout_s=SETUP_TIMEOUT_S)

    def _find_mutations(self, source: str, language: str, user_rules: tuple[UserRule, ...]) -> list[Mutation]:
        """In a worker, since it would hold this process's interpreter for seconds while a GPU waits."""
        return self.pool.call("mutations", list[Mutation], source, language, user_rules, timeout_s=SETUP_TIMEOUT_S)

    def compile(self, plan: Plan, extension: int, mutant: Mutant | None, target: Target) -> Built:
        """Raises BuildError. With no mutant, builds the original."""
        original = plan.extensions[extension]
        source = mutated_source(original.cuda, mutant.mutation.edits if mutant else ())
        return self.pool.call("compile", Built, replace(original, cuda=source), target, timeout_s=_CELL_TIMEOUT_S)

    def compile_triton(self, matrix: Matrix, mutant: Mutant | None, target: Target) -> Built:
        """For every shape that it will meet."""
        plan, subject = matrix.plan, matrix.audited.subject
        source = mutated_source(subject.solution, mutant.mutation.edits if mutant else ())
        shapes = [plan.sizes, *(each for each in plan.screens if each != plan.sizes)]
        arguments = source, subject.problem, shapes, target
        return self.pool.call("compile_triton", Built, *arguments, timeout_s=_CELL_TIMEOUT_S)

    def baseline(self, subject: Subject, trial: Trial) -> Baseline:
        with self.pool.worker() as worker:
            try:
                baseline = worker.call("baseline", Baseline, subject, trial, timeout_s=SETUP_TIMEOUT_S)
            except WorkerLost as lost:
                return Baseline(cell=_lost(lost))
            if baseline.cell and baseline.cell.observation.device_lost:
                worker.stop()
            return baseline

    def cells(self, subject: Subject, trial: Trial, swaps: list[Swap], baseline: Baseline) -> list[Cell]:
        """In order, and in one call unless one of them costs the worker."""
        effort, cells = _effort(baseline), list[Cell]()
        at_once = len(swaps)
        while rest := swaps[len(cells) :][:at_once]:
            with self.pool.worker() as worker:
                try:
                    cells += worker.call("cells", list[Cell], subject, trial, rest, effort, timeout_s=_CELL_TIMEOUT_S)
                except WorkerLost as lost:  # only a mutant that ran alone can be blamed
                    cells, at_once = cells + [_lost(lost)] * (len(rest) == 1), 1
                    continue
                if cells[-1].observation.device_lost:
                    worker.stop()
        return cells

    def spot_check(self, subject: Subject, sizes: Sizes, swap: Swap | None) -> Observation:
        try:
            return self.pool.call("spot_check", Observation, subject, sizes, swap, timeout_s=_SPOT_CHECK_TIMEOUT_S)
        except WorkerLost as lost:
            return _lost(lost).observation
        except KernelgaugeError as error:  # it can't be built without data
            return Observation(error=str(error))


def _lost(lost: WorkerLost) -> Cell:
    return Cell(Observation(error=str(lost), unsafe=True, device_lost=True))
