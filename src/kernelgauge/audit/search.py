"""Fill the kill matrix, a trial at a time, so that each answer is computed once for all the mutants still alive."""

import functools
from collections.abc import Callable, Iterator

from kernelgauge.analysis.witness import Pool, fails, is_valid, is_within, proves_fault, witnesses_of
from kernelgauge.audit.admission import require_correct
from kernelgauge.audit.benches import Benches, gpu_batch_size
from kernelgauge.audit.needs import Needs, Wanted
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.swap import swap_for
from kernelgauge.audit.turns import Turn
from kernelgauge.audit.workers import Workers
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.build.artifacts import Built
from kernelgauge.run.records import Cells, Matrix, Mutant
from kernelgauge.run.store import RunWriter
from kernelgauge.trials.trial import DEFINITIONS, Baseline, Cell, Definition

# A fault that this many small inputs show, and their full-size twins don't, belongs to the small shape.
_SMALL_TRIALS_PAID = 3


class Search:
    """Every choice depends on stored cells alone, so a resumed search goes on exactly as an unbroken one would."""

    def __init__(
        self,
        matrix: Matrix,
        workers: Workers,
        judge: Benches,
        store: RunWriter,
        progress: Progress,
        turn: Turn | None = None,
    ) -> None:
        self._turn = turn or Turn()
        self._matrix = matrix
        self._trials = matrix.plan.trials
        self._workers = workers
        self._judge = judge
        self._store = store
        self._progress = progress
        self._small_trials = {each.small_trial for each in self._trials if each.small_trial is not None}
        self._builds: dict[str, Built] = {}
        self._pools: dict[str, dict[Pool, int]] = {}

    def admit(self) -> None:
        # Small ones first, and backwards, so that the case that mutants meet first is the one still in memory.
        required = [index for index, trial in enumerate(self._trials) if trial.required]
        baselines = {index: self.baseline(index) for index in sorted(required, key=lambda i: (self._is_stated(i), -i))}
        for index in required:
            require_correct(self._trials[index], baselines[index])
        self._matrix.audited.admitted = True
        self._store.put_subject(self._matrix.audited)

    def search(self, builds: dict[str, Built], wanted: Wanted) -> None:
        """Witnesses first, then what is wanted. So naming a protocol never changes which mutants count."""
        self._builds = builds
        mutants = [mutant for mutant in self._matrix.mutants if mutant.id in builds]
        self._pools = {mutant.id: witnesses_of(self._matrix, mutant) for mutant in mutants}
        settle = functools.partial(self._settle, wanted)
        steps: list[tuple[Callable[[int, list[Mutant]], None], int]] = []
        for index in self._seeking_order():
            trial = self._trials[index]
            # Nearly every mutant needs a dense input in the end, and its answer is at hand now.
            at_hand = trial.required and trial.conditions.poison and self._is_stated(index)
            steps += [(self._seek, index), *[(settle, index)] * at_hand]
        steps += [(settle, index) for index in self._settling_order(wanted)]
        for step, index in self._progress.track(self._matrix.name, "judging", len(steps), steps if mutants else []):
            sizes = self._trials[index].recipe.sizes
            step(index, [each for each in mutants if each.stage == "screened" and sizes not in each.unsafe_on])
        for mutant in mutants:
            mutant.finished = True
        self._store.put_mutants(self._matrix.name, mutants)

    def _is_stated(self, index: int) -> bool:
        return self._trials[index].recipe.sizes == self._matrix.plan.sizes

    def _seeking_order(self) -> list[int]:
        """A trial that another repeats is visited again after it, to confirm the failures that were not repeated."""
        pairs = [(index, trial.repeats) for index, trial in enumerate(self._trials) if trial.searched]
        return [index for pair in pairs for index in pair if index is not None]

    def _settling_order(self, wanted: Wanted) -> list[int]:
        """Dense inputs, which settle most; then small shapes; trials of one recipe together, for one answer."""
        recipes = [each.recipe for each in self._trials]
        dense = [each.recipe for i, each in enumerate(self._trials) if each.required and self._is_stated(i)]

        def place(index: int) -> tuple[bool, bool, int, bool]:
            recipe, required = recipes[index], self._trials[index].required
            return recipe not in dense, self._is_stated(index), recipes.index(recipe), not required

        order = sorted(Needs(self._matrix, wanted).trials, key=place)
        # What a suite needs is known only once a mutant has met every dense input.
        return [index for index in order if self._trials[index].required and wanted.suites] + order

    def _seek(self, index: int, mutants: list[Mutant]) -> None:
        repeated_by = next((i for i, each in enumerate(self._trials) if each.repeats == index), None)

        def is_due(mutant: Mutant) -> bool:
            cells = self._cells(mutant)
            if index not in cells:
                return self._is_sought(mutant, index)
            return repeated_by in cells and self._to_confirm(mutant, index, cells[index])

        if (due := list(filter(is_due, mutants))) and is_valid(self.baseline(index)):
            self._run(index, due, confirming=repeated_by is None)

    def _settle(self, wanted: Wanted, index: int, mutants: list[Mutant]) -> None:
        mutants = [each for each in mutants if self._pools[each.id] and index not in self._cells(each)]
        while mutants:  # twice, if the baseline is new: it may show that the trial can earn no kills
            needs = Needs(self._matrix, wanted, index)
            mutants = [each for each in mutants if index in needs.of(each, self._pools[each.id])]
            if index in self._matrix.baselines:
                return self._run(index, mutants, confirming=False)
            if mutants:
                self.baseline(index)
        return None

    def baseline(self, index: int) -> Baseline:
        if index not in self._matrix.baselines:
            try:
                baseline = self._judge.baseline(self._matrix.audited.subject, self._trials[index])
            except KernelgaugeError as error:
                if self._trials[index].required:
                    raise
                baseline = Baseline(invalid=str(error))
            self._workers.require_open()
            self._matrix.baselines[index] = baseline
            self._store.put_baseline(self._matrix.name, index, baseline)
        return self._matrix.baselines[index]

    def _cells(self, mutant: Mutant) -> Cells:
        return self._matrix.cells.get(mutant.id, {})

    def _lacking(self, mutant: Mutant, index: int) -> list[Definition]:
        """The definitions under which this trial could give the mutant a witness that it lacks."""
        contract = "fixed" if is_within("fixed", self._trials[index], self._matrix) else "general"
        return [each for each in DEFINITIONS if (each, contract) not in self._pools[mutant.id]]

    def _is_sought(self, mutant: Mutant, index: int) -> bool:
        trial, pools = self._trials[index], self._pools[mutant.id]
        if trial.small_trial is not None:
            return any(self._failed(mutant, trial.small_trial, each) for each in self._lacking(mutant, index))
        if trial.deep:
            return ("measured", "general") not in pools
        if self._lacking(mutant, index):
            return True
        # It has its witness at a small size, and meets further small trials for one at the stated size.
        return index in self._small_trials and any(
            (each, "fixed") not in pools
            and sum(self._failed(mutant, i, each) for i in self._small_trials) < _SMALL_TRIALS_PAID
            for each in DEFINITIONS
        )

    def _failed(self, mutant: Mutant, index: int, definition: Definition) -> bool:
        attempts = self._cells(mutant).get(index)
        return bool(attempts and fails(attempts[0], self._matrix.baselines[index], definition))

    def _to_confirm(self, mutant: Mutant, index: int, attempts: list[Cell]) -> bool:
        if len(attempts) > 1 or self._harms_gpu(attempts[0]):
            return False
        baseline, cells = self._matrix.baselines[index], {**self._cells(mutant), index: attempts}
        return any(
            fails(attempts[0], baseline, each)
            and is_valid(baseline, each)
            and not proves_fault(self._matrix, cells, index, each)
            for each in self._lacking(mutant, index)
        )

    def _run(self, index: int, mutants: list[Mutant], *, confirming: bool) -> None:
        subject, baseline = self._matrix.audited.subject, self._matrix.baselines[index]

        def call(batch: list[Mutant]) -> Iterator[tuple[Mutant, Cell]]:
            swaps = [swap_for(self._matrix, each, self._builds[each.id]) for each in batch]
            return zip(batch, self._judge.cells(subject, self._trials[index], swaps, baseline), strict=True)

        def attempt(batch: list[Mutant]) -> list[tuple[Mutant, list[Cell]]]:
            self._turn.require_time()
            attempts = {each.id: [*self._cells(each).get(index, []), cell] for each, cell in call(batch)}
            doubted = [each for each in batch if confirming and self._to_confirm(each, index, attempts[each.id])]
            for each, cell in call(doubted) if doubted else ():
                attempts[each.id].append(cell)
            return [(each, attempts[each.id]) for each in batch]

        # Later sites first: a mutant spoils the recorded call only from its own site on.
        mutants, size = mutants[::-1], gpu_batch_size(baseline) if self._workers.can.times else 1
        for batch in self._judge.pool.each(attempt, [mutants[at : at + size] for at in range(0, len(mutants), size)]):
            for mutant, attempts in batch:
                self._record(mutant, index, attempts)

    def _harms_gpu(self, cell: Cell) -> bool:
        return cell.observation.unsafe and not self._workers.can.contains_faults

    def _record(self, mutant: Mutant, index: int, attempts: list[Cell]) -> None:
        self._workers.require_open()
        if self._harms_gpu(attempts[-1]):  # it got past the screen, and is not launched again
            mutant.stage, mutant.detail = "crashing", f"on the GPU, {attempts[-1].observation.error}"
            self._store.put_mutants(self._matrix.name, [mutant])
        else:
            self._matrix.cells.setdefault(mutant.id, {})[index] = attempts
            self._store.put_cells(self._matrix.name, mutant.id, index, attempts)
        self._pools[mutant.id] = witnesses_of(self._matrix, mutant)
