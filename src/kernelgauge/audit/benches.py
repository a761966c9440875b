"""An audit's workers, as typed calls."""

import functools
from typing import Protocol

from msgspec.structs import replace

from kernelgauge.audit.swap import Swap, changed_solution
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.devices.facts import Observation
from kernelgauge.languages.sources import KernelSource
from kernelgauge.library.sites import Graft
from kernelgauge.mutate.mutations import Mutation, mutated_source
from kernelgauge.mutate.rule import UserRule
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.pool import Pool
from kernelgauge.process.worker import Worker, WorkerLost, blamed_for_losses
from kernelgauge.run.records import Matrix, Mutant, Setting, Subject
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Baseline, Cell, Trial

# Mutants have deadlines of their own. These catch what those can't: a loop in Python or in host code.
_SETUP_TIMEOUT_S = 600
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


class BenchCalls(Protocol):
    """`bench/worker.py` says what each does."""

    def setting(self) -> tuple[Setting, Target, Capabilities]: ...
    def shapes(self, task: Task, level: int, stand_ins: bool) -> Shapes: ...
    def graft(self, task: Task, tensor_cores: bool) -> Graft: ...
    def mutations(self, source: KernelSource, user_rules: tuple[UserRule, ...]) -> list[Mutation]: ...
    def compile(self, extension: Extension, target: Target) -> Built: ...
    def compile_python(
        self, solution: Solution, module: str, task: Task, shapes: list[Sizes], target: Target
    ) -> Built: ...
    def sources(self, subject: Subject, trial: Trial) -> list[KernelSource]: ...
    def launched(self, subject: Subject, trial: Trial) -> list[str]: ...
    def baseline(self, subject: Subject, trial: Trial) -> Baseline: ...
    def cells(self, subject: Subject, trial: Trial, swaps: list[Swap], baseline_effort: float) -> list[Cell]: ...
    def spot_check(self, subject: Subject, sizes: Sizes, swap: Swap | None) -> Observation: ...
    def memory_bytes(self) -> int: ...
    def get_ready(self, subject: Subject, trial: Trial) -> int: ...
    def make_room(self, unload: bool) -> int: ...


class Benches:
    """The workers of one device."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.mutations = functools.lru_cache(_SOURCES_REMEMBERED)(self._find_mutations)

    def calls(self, timeout_s: float = _SETUP_TIMEOUT_S, worker: Worker | None = None) -> BenchCalls:
        """Of whichever worker is free, unless one is named."""
        return speaking(BenchCalls, (worker or self.pool).call, timeout_s=timeout_s)

    def setting(self) -> tuple[Setting, Target, Capabilities]:
        return self.calls().setting()

    def shapes(self, task: Task, can: Capabilities, level: int = 0) -> Shapes:
        """For an audit on a device that `can` so much."""
        with blamed_for_losses(task.name):
            return self.calls().shapes(task, level, not can.runs_stated_sizes)

    def graft(self, task: Task, target: Target) -> Graft:
        with blamed_for_losses(task.name):
            return self.calls().graft(task, target.kind != "rocm")

    def sources(self, subject: Subject, trial: Trial) -> list[KernelSource]:
        return self.calls().sources(subject, trial)

    def launched(self, subject: Subject, trial: Trial) -> list[str]:
        return self.calls().launched(subject, trial)

    def _find_mutations(self, source: KernelSource, user_rules: tuple[UserRule, ...]) -> list[Mutation]:
        """In a worker, since it would hold this process's interpreter for seconds while a GPU waits."""
        return self.calls().mutations(source, user_rules)

    def compile(self, matrix: Matrix, index: int, mutant: Mutant | None, target: Target) -> Built:
        """One of the plan's sources, with a mutant's change if there is one. Raises BuildError."""
        plan, subject, calls = matrix.plan, matrix.audited.subject, self.calls(_CELL_TIMEOUT_S)
        if extension := plan.source(index).extension:
            text = mutated_source(extension.cuda, mutant.mutation.edits if mutant else ())
            return calls.compile(replace(extension, cuda=text), target)
        # A Python file's kernels are compiled as they are launched, so for every shape that it will meet.
        shapes = [plan.sizes, *(each for each in plan.screens if each != plan.sizes), *plan.workloads]
        solution = changed_solution(subject.code, plan.source(index), mutant)
        return calls.compile_python(solution, plan.source(index).module, subject.problem, shapes, target)

    def baseline(self, subject: Subject, trial: Trial) -> Baseline:
        with self.pool.worker() as worker:
            try:
                baseline = self.calls(worker=worker).baseline(subject, trial)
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
                    cells += self.calls(_CELL_TIMEOUT_S, worker).cells(subject, trial, rest, effort)
                except WorkerLost as lost:  # only a mutant that ran alone can be blamed
                    cells, at_once = cells + [_lost(lost)] * (len(rest) == 1), 1
                    continue
                if cells[-1].observation.device_lost:
                    worker.stop()
        return cells

    def spot_check(self, subject: Subject, sizes: Sizes, swap: Swap | None) -> Observation:
        try:
            return self.calls(_SPOT_CHECK_TIMEOUT_S).spot_check(subject, sizes, swap)
        except WorkerLost as lost:
            return _lost(lost).observation
        except KernelgaugeError as error:  # it can't be built without data
            return Observation(error=str(error))


def _lost(lost: WorkerLost) -> Cell:
    return Cell(Observation(error=str(lost), unsafe=True, device_lost=True))
