"""Fill the kill matrix, a trial at a time, so that each answer is computed once for all the mutants still alive."""

import functools

from kernelgauge.analysis.protocols import PROTOCOLS
from kernelgauge.analysis.witness import DEFINITIONS, Contract, Definition, fails, find_witness, is_valid, is_within
from kernelgauge.audit.admission import require_correct
from kernelgauge.audit.benches import Workers
from kernelgauge.audit.progress import Progress
from kernelgauge.build.artifacts import Built
from kernelgauge.errors import KernelgaugeError
from kernelgauge.run.records import Baseline, Cell, Matrix, Mutant
from kernelgauge.run.store import RunWriter


class Search:
    """Every choice depends on stored cells alone, so a resumed search goes on exactly as an unbroken one would."""

    def __init__(self, matrix: Matrix, workers: Workers, store: RunWriter, progress: Progress) -> None:
        self._matrix = matrix
        self._trials = matrix.plan.trials
        self._workers = workers
        self._store = store
        self._progress = progress

    def admit(self) -> None:
        # Backwards, so that the case that mutants meet first is the one still in memory.
        required = [index for index, trial in enumerate(self._trials) if trial.required]
        baselines = {index: self._baseline(index) for index in reversed(required)}
        for index in required:
            require_correct(self._trials[index], baselines[index])
        self._matrix.audited.admitted = True
        self._store.put_subject(self._matrix.audited)

    def search(self, builds: dict[str, Built]) -> None:
        mutants = [mutant for mutant in self._matrix.mutants if mutant.id in builds]
        for index in self._progress.track(self._matrix.name, "judging", len(self._trials), range(len(self._trials))):
            for_protocols = self._needed_by_protocols(mutants, index)
            wanted = [
                each
                for each in mutants
                if self._may_run(each, index) and (each.id in for_protocols or self._sought(each, index))
            ]
            if wanted and is_valid(self._baseline(index)):
                for mutant, attempts in self._workers.judge.pool.each(
                    functools.partial(self._try, index, builds), wanted
                ):
                    self._record(mutant, index, attempts)
        for mutant in mutants:
            mutant.finished = True
        self._store.put_mutants(self._matrix.name, mutants)

    def _baseline(self, index: int) -> Baseline:
        if index not in self._matrix.baselines:
            try:
                baseline = self._workers.judge.baseline(self._matrix.audited.subject, self._trials[index])
            except KernelgaugeError as error:
                if self._trials[index].required:
                    raise
                baseline = Baseline(invalid=str(error))
            self._matrix.baselines[index] = baseline
            self._store.put_baseline(self._matrix.name, index, baseline)
        return self._matrix.baselines[index]

    def _may_run(self, mutant: Mutant, index: int) -> bool:
        is_new = index not in self._matrix.cells.get(mutant.id, {})
        return is_new and mutant.stage == "screened" and self._trials[index].recipe.sizes not in mutant.wild_on

    def _needed_by_protocols(self, mutants: list[Mutant], index: int) -> set[str]:
        needed: set[str] = set()
        for protocol in PROTOCOLS:
            if index in protocol.trials(self._matrix):
                mutants = [each for each in mutants if len(self._lacking(each, "general")) < len(DEFINITIONS)]
                outcomes = zip(mutants, protocol.outcomes(self._matrix, mutants), strict=True)
                needed.update(mutant.id for mutant, outcome in outcomes if outcome == "undecided")
        return needed

    def _lacking(self, mutant: Mutant, contract: Contract) -> list[Definition]:
        return [each for each in DEFINITIONS if find_witness(self._matrix, mutant, each, contract) is None]

    def _sought(self, mutant: Mutant, index: int) -> list[Definition]:
        """The definitions under which this trial could give the mutant a witness that it lacks."""
        trial = self._trials[index]
        if not trial.required and not trial.conditions.poison:  # a further draw, there for the protocols alone
            return []
        lacking = self._lacking(mutant, "fixed" if is_within("fixed", trial, self._matrix) else "general")
        if trial.scout is None:
            return lacking
        scouted = self._matrix.cells.get(mutant.id, {}).get(trial.scout)
        return [each for each in lacking if scouted and fails(scouted[0], self._matrix.baselines[trial.scout], each)]

    def _try(self, index: int, builds: dict[str, Built], mutant: Mutant) -> tuple[Mutant, list[Cell]]:
        subject, baseline = self._matrix.audited.subject, self._matrix.baselines[index]
        extension = self._matrix.plan.extensions[mutant.extension]
        run = functools.partial(
            self._workers.judge.cell, subject, self._trials[index], extension, builds[mutant.id], baseline
        )
        attempts = [run()]
        to_confirm = any(fails(attempts[0], baseline, each) for each in self._sought(mutant, index))
        if to_confirm and not self._harms_gpu(attempts[0]):
            attempts.append(run())
        return mutant, attempts

    def _harms_gpu(self, cell: Cell) -> bool:
        return cell.observation.wild and not self._workers.setting.emulated

    def _record(self, mutant: Mutant, index: int, attempts: list[Cell]) -> None:
        if self._harms_gpu(attempts[-1]):  # it got past the screen, and is not launched again
            mutant.stage, mutant.detail = "crashing", f"on the GPU, {attempts[-1].observation.error}"
            self._store.put_mutants(self._matrix.name, [mutant])
        else:
            self._matrix.cells.setdefault(mutant.id, {})[index] = attempts
            self._store.put_cells(self._matrix.name, mutant.id, index, attempts)
