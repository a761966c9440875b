"""Tell the mutants in code that nothing runs from those that are harmless."""

import functools

from msgspec.structs import replace

from kernelgauge.analysis.witness import status_of
from kernelgauge.audit.benches import Benches
from kernelgauge.audit.planting import screening_target
from kernelgauge.audit.workers import Workers
from kernelgauge.base.errors import BuildError
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.reach import Outline
from kernelgauge.process.worker import WorkerLost
from kernelgauge.run.records import Matrix, Mutant


def find_unreached(matrix: Matrix, workers: Workers, judge: Benches) -> list[Mutant]:
    """Marks them. The library's kernels hold no code that their calls don't run."""
    found: list[Mutant] = []
    for index in () if matrix.audited.graft else range(len(matrix.plan.sources)):
        found += _Source(matrix, index, workers, judge).unreached()
    for mutant in found:
        mutant.mark_unreached()
    return found


class _Source:
    """A mutant that changed anything shows that its place is reached, so most audits ask the workers nothing."""

    def __init__(self, matrix: Matrix, index: int, workers: Workers, judge: Benches) -> None:
        self._matrix, self._index, self._workers, self._judge = matrix, index, workers, judge
        self._source = matrix.plan.source(index)
        self._outline = Outline(self._source)
        self._compiled: dict[tuple[Edit, ...], bool] = {}

    def unreached(self) -> list[Mutant]:
        mutants = [each for each in self._matrix.mutants if each.extension == self._index and not each.unreached]
        statuses = {each.id: status_of(self._matrix, each, "measured", "general") for each in mutants}
        shown = {self._function(each) for each in mutants if statuses[each.id] in ("witnessed", "crashing")}
        silent = [each for each in mutants if statuses[each.id] in ("equivalent", "unwitnessed")]
        compiled = {self._probe(each) for each in mutants if statuses[each.id] in ("witnessed", "unwitnessed")}
        self._compiled = dict.fromkeys([(), *compiled], True)
        return [
            each
            for each in silent
            if (self._function(each) not in shown and self._function(each) not in self._reached)
            or not self._is_compiled(each)
        ]

    def _function(self, mutant: Mutant) -> str:
        return self._outline.function_at(mutant.mutation.place()[0]).name

    def _probe(self, mutant: Mutant) -> tuple[Edit, ...]:
        return self._outline.probe(mutant.mutation.place()[0])

    @functools.cached_property
    def _reached(self) -> set[str]:
        """A solution chooses its kernels by the sizes, so one trial at each will do."""
        trials, baselines = self._matrix.plan.trials, self._matrix.baselines
        at_sizes = {str(trials[i].recipe.sizes): trials[i] for i in sorted(baselines)[::-1] if baselines[i].cell}
        subject = self._matrix.audited.subject
        launched = {name for trial in at_sizes.values() for name in self._judge.launched(subject, trial)}
        return self._outline.reached(launched | set(self._source.launched))

    def _is_compiled(self, mutant: Mutant) -> bool:
        """Not if a failure that is put before its statement leaves the machine code as it was."""
        if (edits := self._probe(mutant)) not in self._compiled:
            probe = replace(mutant, mutation=replace(mutant.mutation, edits=edits))
            target = screening_target(self._matrix, self._workers) if self._source.extension else self._workers.target
            try:
                original, probed = (
                    self._workers.emulator.compile(self._matrix, self._index, e, target) for e in (None, probe)
                )
                self._compiled[edits] = original.digest != probed.digest
            except (BuildError, WorkerLost):
                self._compiled[edits] = True
        return self._compiled[edits]
