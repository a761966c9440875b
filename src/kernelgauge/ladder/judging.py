"""Make the proposed recipes trials of the run, and have the audit's search fill their cells for the survivors."""

from collections.abc import Iterator

from kernelgauge.analysis.outcomes import Applied
from kernelgauge.audit.needs import Wanted
from kernelgauge.audit.planting import screening_target
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.search import Search
from kernelgauge.audit.swap import swap_for
from kernelgauge.audit.workers import Workers
from kernelgauge.build.artifacts import Built
from kernelgauge.ladder.records import Ladder
from kernelgauge.ladder.results import Proposed, proposed, survivors_of
from kernelgauge.run.records import Matrix, Mutant
from kernelgauge.run.store import RunWriter
from kernelgauge.task.recipe import Sizes
from kernelgauge.trials.trial import Baseline


class Judging:
    """These trials are a protocol's, and so give no witness: a ladder never changes which mutants count."""

    def __init__(self, ladder: Ladder, workers: Workers, store: RunWriter, progress: Progress) -> None:
        self._ladder = ladder
        self._workers = workers
        self._store = store
        self._progress = progress

    def judge_all(self, matrices: list[Matrix]) -> Iterator[Matrix]:
        """One at a time, since a proposed shape may need all of a GPU. Meanwhile the cores screen the others."""
        for matrix, builds in self._workers.emulator.pool.each(lambda each: (each, self._prepare(each)), matrices):
            self._judge(matrix, builds)
            yield matrix

    def _rungs(self, matrix: Matrix) -> list[Proposed]:
        return proposed(self._ladder.climbs[matrix.name], self._ladder.terms)

    def _indices(self, matrix: Matrix) -> list[int]:
        contract = self._ladder.terms.contract
        return sorted({index for rung in self._rungs(matrix) for index in Applied(rung, matrix, contract).trials})

    def _prepare(self, matrix: Matrix) -> dict[str, Built]:
        climb, plan, workers = self._ladder.climbs[matrix.name], matrix.plan, self._workers
        survivors = survivors_of(matrix, climb)
        for rung in self._rungs(matrix):
            plan.trials += Applied(rung, matrix, self._ladder.terms.contract).absent
        self._store.put_subject(matrix.audited)
        for index in self._indices(matrix) if plan.screens and not workers.can.contains_faults else ():
            sizes = plan.trials[index].recipe.sizes
            if sizes not in (plan.sizes, *plan.screens, *climb.screened):
                if refusal := screen_shape(matrix, survivors, sizes, workers):
                    self._record(matrix, index, Baseline(invalid=refusal))
                else:
                    workers.require_open()
                    self._store.put_mutants(matrix.name, survivors)
                    climb.screened.append(sizes)
        return {each.id: workers.emulator.compile(matrix, each.extension, each, workers.target) for each in survivors}

    def _judge(self, matrix: Matrix, builds: dict[str, Built]) -> None:
        with self._workers.judge() as judge:
            search = Search(matrix, self._workers, judge, self._store, self._progress)
            search.search(builds, Wanted(self._rungs(matrix)))
            # It skips an input once its rung has nothing left to kill, but its validity is still part of the result.
            for index in self._indices(matrix):
                search.baseline(index)

    def _record(self, matrix: Matrix, index: int, baseline: Baseline) -> None:
        self._workers.require_open()
        matrix.baselines[index] = baseline
        self._store.put_baseline(matrix.name, index, baseline)


def screen_shape(matrix: Matrix, mutants: list[Mutant], sizes: Sizes, workers: Workers) -> str | None:
    """Mark the mutants that must not run on a GPU at these sizes. Returns the reason if even the original must not."""
    subject, emulator = matrix.audited.subject, workers.emulator
    original = emulator.spot_check(subject, sizes, None)
    if original.error or original.unsafe:
        return f"the original can't be screened at these sizes ({original.error or 'it strays outside its memory'})"
    for mutant in mutants:  # in turn, since each worker that joined in would first load the solution at these sizes
        built = emulator.compile(matrix, mutant.extension, mutant, screening_target(matrix, workers))
        seen = emulator.spot_check(subject, sizes, swap_for(matrix, mutant, built))
        if (seen.unsafe or seen.error) and sizes not in mutant.unsafe_on:
            mutant.unsafe_on.append(sizes)
    return None
