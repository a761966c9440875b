"""One trial of a solution, between its process and the judge's, and the gates that follow it."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

from msgspec.structs import replace

from kernelgauge.base.causes import Cause, Location
from kernelgauge.base.errors import BuildError, EntryError, InputError, TooSlowError, UnsupportedError
from kernelgauge.checking.clock import Sample
from kernelgauge.checking.clues import add_clue, clues_for, is_affordable
from kernelgauge.checking.messages import (
    LONGEST_REPEATED_MS,
    JudgeCalls,
    Layout,
    Manner,
    Order,
    RunnerCalls,
    Staged,
    Weights,
)
from kernelgauge.checking.outcome import Outcome, refuse_tampering
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import KernelTime, Result, Terms
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.devices.facts import NATURAL_ORDER, Conditions
from kernelgauge.oracle.facts import Legality
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.worker import WorkerLost
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Sizes, resized
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Cell, Trial

_EARLY_READ_TRIES = 3
_LEAST_REFERENCE_TIMES = 5  # its median is from the problem's own values alone, but its spread needs a few
_SLOW_REFERENCE_MS, _VERY_SLOW_REFERENCE_MS = 50, 1000
_ROOM_FOR_CALLS = {"fixed": 48, "general": 96}  # twice what a check makes, since a machine's speed drifts
_LOADING = {"load": "it was imported", "construct": "its model was constructed"}


class Calls:
    """Adds what each trial shows to `result`. Raises Rejection at the first gate that fails."""

    judge: JudgeCalls  # given once the solution has loaded, since a GPU has only one

    def __init__(self, task: Task, terms: Terms, result: Result, can: Capabilities, runner: Callable[..., Any]) -> None:
        """`runner` calls a method of the runner's, as a worker's `call` does."""
        self._task = task
        self._terms = terms
        self._result = result
        self._can = can
        self._call_runner = runner
        self._runner = speaking(RunnerCalls, self._ask)
        self.legality = Legality(terms.contract == "fixed", terms.precision == "tf32", terms.tf32_convolutions)
        self._layout: Layout | None = None
        self._weights: Weights | None = None
        self._marks: dict[str, float] = {}
        self._run_ahead = True
        self._crowded = False
        self._is_warm = False  # it has been called at these sizes
        self._busy_ms: float | None = None
        self.seconds_left = terms.timeout_s  # only the solution's own time counts, its builds included
        self.count = 0
        self.samples: list[Sample] = []
        self.arithmetic_ms = 0.0  # at the sizes that were timed last
        self.telling: list[bool] = []
        self.told_gradients: set[str] = set()
        self.uses_triton = self.by_distribution = False
        self.backward_passes: list[str] = []
        self.own_shares: dict[int, float] = {}  # these three are by workload
        self.kernels: dict[int, list[KernelTime]] = {}
        self.native_complaints: dict[int, str | None] = {}
        self.aside = ""  # for a reason to say, where these calls are not on the check's own device
        self.script = terms.script  # where the next rejection is to be reproduced
        self._warn: Callable[[str], None] = lambda text: result.warnings.append(text)
        self.can_shrink: Callable[[], bool] = lambda: False
        # The other solutions; and if it is told so, this one too.
        self.pausing: Callable[[bool], contextlib.AbstractContextManager[object]] = contextlib.nullcontext

    def load(self, solution: Solution, sizes: Sizes, compiled: str | None = None) -> None:
        """`compiled` is the file of its Triton kernels, if they were compiled ahead."""
        if compiled:
            self._runner.take_compiled(compiled)
        self._solution = solution
        self._sizes, self._is_named = sizes, bool(solution.entry) and not self._task.workloads
        refuse_tampering(self._runner.load(solution, self._task, sizes, self.legality))

    def construct_ahead(self, *, must_wait: bool) -> None:
        """The model of the first trials. Its weights are drawn on the CPU, which the GPU need not wait for."""
        self._weights = Weights(self._sizes)
        self._marks = self._runner.construct(self._task, self._weights, False)
        if must_wait:
            self._runner.warm_libraries()

    def turn_to(self, sizes: Sizes, seconds: float | None = None) -> None:
        """Another workload, which by default gets a solution's whole time again."""
        self._sizes, self.seconds_left, self.samples = sizes, self._terms.timeout_s if seconds is None else seconds, []
        self._is_warm = False

    @contextlib.contextmanager
    def off_the_record(self) -> Iterator[None]:
        result, self._result = self._result, replace(self._result, inputs=[])
        try:
            yield
        finally:
            self._result = result

    @property
    def takes_turns(self) -> bool:
        """Only kernels that we built can be made to."""
        return self._can.guards_every_call or bool(self._result.fast_build)

    @property
    def has_timed_a_slow_reference(self) -> bool:
        """Further calls would cost seconds, and make its time no surer."""
        slow = sum((each.reference_ms or 0) > _SLOW_REFERENCE_MS for each in self.samples if each.own_values)
        return slow > 1 or self.has_a_very_slow_reference

    @property
    def has_a_very_slow_reference(self) -> bool:
        """Each input runs it three times."""
        return any((each.reference_ms or 0) > _VERY_SLOW_REFERENCE_MS for each in self.samples if each.own_values)

    @property
    def careful_manner(self) -> Manner:
        return "guarded" if self.takes_turns or self.uses_triton else "profiled"

    def refuse_strays(self, vast: list[Sizes]) -> None:
        """Runs a few blocks with no data, at sizes that the emulator could not run whole."""
        for sizes in vast:
            if fault := self._runner.strays_at(self._task, sizes):
                where = f"In {self._task.listed(sizes).name}" if self._task.workloads else "At the stated sizes"
                rejection = Rejection(
                    "offset_overflow",
                    f"{where}, a tensor has over 2^31 elements, and its last blocks fail: {fault[:200].rstrip('.')}. "
                    "At smaller sizes they don't. Work out offsets in 64 bits.",
                )
                rejection.at_stated_sizes = True
                raise rejection

    @property
    def _place(self) -> int:
        return self._task.place_of(self._sizes)

    def make(self, trial: Trial, manner: Manner, refusals: Collection[Cause] = ()) -> Staged | str:
        """Returns why the input is not valid, if it isn't."""
        try:
            return self._make(trial, manner)
        except Rejection as rejection:
            if rejection.cause in refusals:
                return "the solution refuses it"
            if self.script and (rejection.verdict in ("wrong", "crash") or rejection.cause == "argument_changed"):
                path, self.script = self.script, ""
                if failure := self.judge.write_script(path, self._solution, str(rejection), self.legality.tf32):
                    self._warn(f"No script was written: {failure}.")
                else:
                    rejection.script = path
            raise

    def profile(self, trial: Trial) -> float | None:
        """How long the device was busy."""
        self._busy_ms = None
        self.make(trial, "profiled")
        return self._busy_ms

    def _make(self, trial: Trial, manner: Manner) -> Staged | str:
        if self.by_distribution and (not trial.recipe.has_own_values or trial.recipe.altered_draws):
            return "other values may be no probabilities"
        try:
            return self._make_once(trial, manner)
        except UnsupportedError as error:
            if error.cause == "checker_failed" or self._crowded or not self._can.has_own_memory or not self._layout:
                raise
        # Most likely the GPU ran out of memory. From here on, judge and solution take turns with it.
        self._crowded = True
        self._runner.give_up_memory()
        return self._make_once(trial, manner)

    def _make_once(self, trial: Trial, manner: Manner) -> Staged | str:
        recipe, own = trial.recipe, trial.recipe.has_own_values
        times_reference = manner == "timed" and (own or len(self.samples) < _LEAST_REFERENCE_TIMES)
        times_reference &= self._is_warm and not self.has_timed_a_slow_reference  # a first call's times are not used
        baseline = self._terms.baseline if times_reference else None
        staged = self.judge.prepare(self._task, recipe, self.legality, baseline, self.by_distribution)
        if isinstance(staged, str):
            return staged
        # A first call may tune or capture on a stream of its own, and is not timed.
        run_ahead = self._run_ahead and staged.weights == self._weights
        self._fit_runner(staged)
        self._crowded |= staged.crowded
        self.arithmetic_ms = staged.arithmetic_ms if times_reference else self.arithmetic_ms
        label = recipe.describe(self._sizes) + f", {staged.remark}" * bool(staged.remark)
        label += f", after {len(staged.calls) - 1} earlier calls" * (len(staged.calls) > 1)
        label += f", in {self._task.listed(self._sizes).name}" * (len(self._task.workloads) > 1)
        label += self.aside
        natively = own and recipe.sizes == self._sizes and self._place not in self.native_complaints
        run_ahead |= self._run_ahead and staged.carries_state
        order = Order(b"", trial.conditions, manner, staged.bytes_per_ms, run_ahead)
        may_repeat = manner == "timed" and own and self._is_warm and self._task.listed(self._sizes).timed
        # Repeats count only if a call on new values was as fast, so one of those must be as undisturbed.
        with self.pausing(False) if may_repeat and not self.samples else contextlib.nullcontext():
            outcome = self._exchange(staged, order, label, natively=natively)
        for turn in range(1, staged.repeats):
            if not outcome.fault and not outcome.is_inaccurate and not outcome.report.late:
                self.samples += [outcome.sample(staged, own)] * (manner == "timed" and turn > 1)
                outcome = self._exchange(staged, replace(order, turn=turn), label)
        if staged.repeats == 1 and outcome.may_have_read_early(order):
            outcome = self._without_running_ahead(staged, order, label, outcome, natively)
        self.count += 1
        if natively:
            self.native_complaints[self._place] = outcome.native_complaint(self._task)
        report, self._busy_ms = outcome.report, outcome.report.busy_ms
        self._result.fast_build, self._result.gradients = report.fast_build, staged.gradients
        self.uses_triton, self.backward_passes = report.uses_triton, report.backward_passes
        try:
            self._gates(staged, order, label, outcome)
        except Rejection as rejection:
            self._locate(rejection, staged, order, label, outcome)
            raise
        too_slow = outcome.wall_ms / 1e3 * len(staged.calls) * _ROOM_FOR_CALLS[self._terms.contract] > self.seconds_left
        if self.count == 2 and too_slow and self.can_shrink():  # the first call may build
            raise TooSlowError("the emulator would not finish in time")
        if report.own_share is not None and own and recipe.sizes == self._sizes:
            self.own_shares[self._place] = min(1.0, max(0.0, report.own_share))
        if report.kernels and own and recipe.sizes == self._sizes:
            self.kernels.setdefault(self._place, report.kernels)
        if manner == "timed":
            self.samples.append(outcome.sample(staged, own))
            if may_repeat and len(self.samples) == 1:
                self._repeat(staged, replace(order, run_ahead=order.run_ahead and self._run_ahead), label)
        self._is_warm = True
        return staged

    def _repeat(self, staged: Staged, order: Order, label: str) -> None:
        """For a steady time. A call that leaves state behind can't be made again."""
        sample = self.samples[-1]
        if staged.carries_state or staged.repeats > 1 or self._crowded or not sample.reference_ms:
            return
        if sample.time_ms < LONGEST_REPEATED_MS:
            with self.pausing(False):
                outcome = self._exchange(staged, replace(order, repeated_for_ms=sample.time_ms), label)
            if outcome.may_have_read_early(order):
                outcome = self._without_running_ahead(staged, order, label, outcome, False)
            with self.off_the_record():
                self._gates(staged, order, label, outcome)
            sample.repeated = outcome.report.repeated
        if sample.reference_ms < _VERY_SLOW_REFERENCE_MS:
            with self.pausing(True):
                sample.reference_repeated = self.judge.repeat(self._terms.baseline, sample.reference_ms)

    def _without_running_ahead(
        self, staged: Staged, order: Order, label: str, first: Outcome, natively: bool
    ) -> Outcome:
        """A side stream that doesn't wait for the caller's may have read the inputs early. Time it the slow way."""
        patient = self._exchange(staged, replace(order, run_ahead=False), label, natively=natively)
        # That would happen again. A fault that doesn't is a race.
        if patient.is_accurate and all(
            self._exchange(staged, order, label).is_accurate for _ in range(_EARLY_READ_TRIES)
        ):
            assert first.judgement and first.judgement.explanation
            words = first.judgement.explanation.words
            raise Rejection("race", f"On {label}, {words}. It was right on the same input afterwards: this is a race.")
        self._run_ahead = False
        self.samples.clear()
        return patient

    def _exchange(self, staged: Staged, order: Order, label: str, *, natively: bool = False) -> Outcome:
        if staged.carries_state:
            self._marks = self._runner.construct(self._task, staged.weights, True)
        if self._crowded:
            self.judge.vacate()
            self._runner.take_back_memory()
        strayed = False
        for turn, call in enumerate(staged.calls):
            self.judge.stage(turn, order.manner == "timed")
            asked = time.perf_counter()
            if order.manner == "timed":
                self.judge.wait_for_a_turn()
            started = time.perf_counter()
            report = self._runner.call(replace(order, call=call))
            wall_ms = (time.perf_counter() - started) * 1e3
            strayed = report.observation.stray_writes = strayed or report.observation.stray_writes
            if report.observation.error or report.mismatch or report.tampered:
                return Outcome(report, None, wall_ms)
        if self._crowded:
            self._runner.give_up_memory()
        judgement = self.judge.judge(label, report.observation, self._marks, natively)
        return Outcome(report, judgement, wall_ms, (started - asked) * 1e3)

    def _gates(self, staged: Staged, order: Order, label: str, outcome: Outcome) -> None:
        report, judgement = outcome.report, outcome.judged(label)
        self._result.inputs.append(judgement.record)
        self.telling += [] if judgement.telling is None else [judgement.telling]
        self.told_gradients.update(judgement.told_gradients)
        outcome.refuse_side_effects(self._task)
        if explanation := judgement.explanation:
            where, words = Location(argument=explanation.argument), f"On {label}, {explanation.words}."
            if explanation.cause not in ("unwritten", "wrong_distribution") and self._is_race(staged, order, label):
                race = f"It fails in {order.conditions.order_label} and not in the natural one: this is a race."
                raise Rejection("race", f"{words} {race}", where)
            strayed = self.uses_triton and (report.observation.stray_reads or report.observation.stray_writes)
            padded = report.padded and bool(resized(self._sizes))
            words += (
                " It also reaches outside its buffers." * strayed
                + " It reduces a block with lanes masked off." * padded
            )
            rejection = Rejection(explanation.cause, words, where)
            rejection.may_be_out_of_bounds = strayed or padded
            raise rejection
        if fault := outcome.fault:
            raise Rejection(fault, f"On {label}, it writes outside its buffers. Check the bounds guards.")

    def _locate(self, rejection: Rejection, staged: Staged, order: Order, label: str, outcome: Outcome) -> None:
        cell = outcome.judgement.cell if outcome.judgement else Cell(outcome.report.observation)
        wanted = clues_for(rejection, cell, self._solution.text) if self._can.guards_every_call else ()
        if wanted and is_affordable(cell, outcome.wall_ms, self.seconds_left):
            with contextlib.suppress(Rejection, UnsupportedError):  # the verdict stands without a place
                add_clue(rejection, wanted, self._exchange(staged, replace(order, watched=True), label).report.clues)

    def _is_race(self, staged: Staged, order: Order, label: str) -> bool:
        """Whether the same input gives the right answer when threads are left to their natural order."""
        has_orders = self._result.fast_build or (self.uses_triton and self._can.guards_every_call)
        if order.manner != "guarded" or not has_orders or order.conditions.order == NATURAL_ORDER:
            return False
        with contextlib.suppress(Rejection):
            calm = replace(order, conditions=Conditions(poison=order.conditions.poison))
            return [self._exchange(staged, each, label).is_inaccurate for each in (calm, order)] == [False, True]
        return False

    def _fit_runner(self, staged: Staged) -> None:
        if staged.weights != self._weights and not staged.carries_state:
            self._weights = staged.weights
            self._marks = self._runner.construct(self._task, staged.weights, False)
        if staged.layout != self._layout:
            self._runner.attach(self.judge.share(staged.layout), staged.layout)
            self._layout = staged.layout

    def _ask(self, method: str, result: Any, *arguments: object) -> Any:
        started = time.monotonic()
        try:
            return self._call_runner(method, result, *arguments, timeout_s=self.seconds_left)
        except BuildError as error:
            cause: Cause = "does_not_load" if error.cause == "does_not_load" else "does_not_compile"
            raise Rejection(cause, str(error)[:1000], error.location) from None
        except InputError as error:  # the judge ran the problem without it, so the solution broke something
            if error.cause == "tampering":
                raise Rejection("tampering", str(error)[:1000]) from None
            if isinstance(error, EntryError) and self._is_named:
                raise
            rejection = Rejection("raised", str(error)[:1000], loading=method == "load")
            rejection.at_stated_sizes = error.cause == "device_error"
            raise rejection from None
        except WorkerLost as lost:
            if lost.cause == "timeout":
                raise Rejection("timeout", f"It did not finish within {self._terms.timeout_s:g} s.") from None
            if method in _LOADING:
                raise Rejection(lost.cause, f"While {_LOADING[method]}, {lost}.", loading=True) from None
            raise Rejection(lost.cause, f"In call {self.count + 1}, {lost}.") from None
        finally:
            self.seconds_left -= time.monotonic() - started
