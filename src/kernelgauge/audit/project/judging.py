"""Take one mutant through the tests that reach it. If they all pass, look for a witness, and for a mend."""

import threading
from collections import defaultdict

from kernelgauge.analysis.witness import witnesses_of
from kernelgauge.audit.project.messages import Input, Met
from kernelgauge.audit.project.planting import Part
from kernelgauge.audit.project.sessions import Sessions
from kernelgauge.base.cache import digest
from kernelgauge.build.syntax import Edit
from kernelgauge.run.records import Cells, Matrix, Mutant
from kernelgauge.run.store import RunWriter
from kernelgauge.run.tested import Test, Variation
from kernelgauge.trials.trial import Baseline

_VARIED_FOR_EACH = 3  # tests, for one mutant
_TIMEOUT_FACTOR, _TIMEOUT_EXTRA_S = 10, 60


class Expected:
    """The original meets an input once in each command, when a mutant first needs it."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._known: dict[Input, Baseline] = {}
        self._locks: dict[Input, threading.Lock] = defaultdict(threading.Lock)

    def of(self, test: Test, variation: Variation | None = None) -> Baseline:
        with self._locks[given := input_for(test, variation)]:
            if given not in self._known:
                self._known[given] = self._sessions.expect(given, test.peak_bytes)
            return self._known[given]


def input_for(test: Test, variation: Variation | None) -> Input:
    """The timeout is for loops in Python and in host code. Kernels have deadlines of their own."""
    return Input(test.id, _TIMEOUT_EXTRA_S + _TIMEOUT_FACTOR * test.first_seconds, test.seconds, test.effort, variation)


class Judging:
    """Of one file. A mutant is stored whole or not at all, so a resumed audit starts the unfinished ones afresh."""

    def __init__(
        self, matrix: Matrix, parts: list[Part], sessions: Sessions, expected: Expected, store: RunWriter
    ) -> None:
        self._matrix, self._tested, self._parts = matrix, matrix.tested, parts
        self._sessions, self._expected, self._store = sessions, expected, store
        self._probed: dict[tuple[int, tuple[Edit, ...]], bool] = {}

    def judge(self, mutant: Mutant) -> None:
        part, tests = self._parts[mutant.extension], self._tested.tests
        own = self._valid(part.reaching(mutant, tests))
        cells: Cells = {}
        self._matrix.cells[mutant.id] = cells
        met = self._meet(part, mutant.mutation.edits, own, cells) if own else Met()
        mutant.stage, mutant.detail, mutant.digest = "screened", met.detail, met.digest
        if met.ending != "ran":
            mutant.stage = met.ending
        elif not own or (not met.differs and not self._runs(mutant, own)):
            mutant.mark_unreached()
        elif all(attempts[0].native for attempts in cells.values()):
            mutant.differs_in, mutant.needs = met.differs_in, met.needs if met.differs_in else {}
            varied = met if met.same_code and part.source.extension else self._vary(mutant, own, cells)
            if met.same_code and varied.same_code and not met.differs and not varied.differs:
                mutant.stage = "equivalent"
        self._sessions.require_open()
        mutant.finished = True
        self._store.put_judged(self._matrix.name, mutant, cells if mutant.stage == "screened" else {})

    def _vary(self, mutant: Mutant, own: list[int], cells: Cells) -> Met:
        first, variations = len(self._tested.tests), self._tested.variations
        varied = list(dict.fromkeys(each.test for each in variations if each.test in own))[:_VARIED_FOR_EACH]
        if not (trials := self._valid([first + i for i, each in enumerate(variations) if each.test in varied])):
            return Met(same_code=True)
        part, has_witness = self._parts[mutant.extension], bool(witnesses_of(self._matrix, mutant))
        met = self._meet(part, mutant.mutation.edits, trials, cells, has_witness=has_witness)
        mutant.differs_in = mutant.differs_in or met.differs_in
        if mutant.digest and not part.source.extension:
            mutant.digest = digest(f"{mutant.digest} {met.digest}".encode())
        return met

    def _runs(self, mutant: Mutant, own: list[int]) -> bool:
        """Whether its statement does: a failure that is put before it shows. Interpreted Triton was traced by line."""
        part = self._parts[mutant.extension]
        is_traced = not part.source.extension and any(each.effort for each in self._tested.tests)
        if is_traced or not (edits := part.outline.probe(mutant.mutation.place()[0])):
            return True
        if (key := (mutant.extension, edits)) not in self._probed:
            met = self._meet(part, edits, own, {}, traps=True)
            self._probed[key] = met.ending != "ran" or met.differs
        return self._probed[key]

    def _valid(self, trials: list[int]) -> list[int]:
        valid = []
        for trial in trials:
            baseline = self._expected.of(*self._tested.input_of(trial))
            if trial not in self._matrix.baselines:
                self._store.put_baseline(self._matrix.name, trial, baseline)
                self._matrix.baselines[trial] = baseline
            valid += [trial] * (not baseline.invalid and not self._matrix.baselines[trial].invalid)
        return valid

    def _meet(
        self,
        part: Part,
        edits: tuple[Edit, ...],
        trials: list[int],
        cells: Cells,
        *,
        traps: bool = False,
        has_witness: bool = False,
    ) -> Met:
        inputs = [self._tested.input_of(trial) for trial in trials]
        peak_bytes = max(test.peak_bytes for test, _ in inputs)
        given = [input_for(*each) for each in inputs]
        met = self._sessions.meet(part.change(edits, traps=traps), given, peak_bytes, has_witness=has_witness)
        cells.update({trial: attempts for trial, attempts in zip(trials, met.attempts, strict=False) if attempts})
        return met
