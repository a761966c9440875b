"""One call of a solution, between its process and the judge's, and the gates that follow it."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from kernelgauge.base.causes import Cause
from kernelgauge.base.errors import BuildError, InputError, TooSlowError, UnsupportedError
from kernelgauge.checking.clock import Sample
from kernelgauge.checking.messages import Call, CallReport, Judgement, Layout, Manner, Staged, Weights
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Result, Terms
from kernelgauge.devices.facts import Conditions
from kernelgauge.oracle.facts import Legality
from kernelgauge.process.wire import Descriptor
from kernelgauge.process.worker import Worker, WorkerLost
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials import plan as recipes

JUDGE_TIMEOUT_S = 900
_EARLY_READ_TRIES = 3
_LEAST_REFERENCE_TIMES = 5  # its median is from the problem's own values alone, but its spread needs a few
_ROOM_FOR_CALLS = {"fixed": 48, "general": 96}  # twice what a check makes, since a machine's speed drifts


class Calls:
    """Adds what each call shows to `result`. Raises Rejection at the first gate that fails."""

    judge: Worker  # given once the solution has loaded, since a GPU has only one

    def __init__(
        self, task: Task, terms: Terms, result: Result, runner: Worker, build: Callable[[Any, float], object]
    ) -> None:
        self._task = task
        self._terms = terms
        self._result = result
        self._runner = runner
        self._build = build
        self._legality = Legality(terms.contract == "fixed", terms.precision == "tf32")
        self._layout: Layout | None = None
        self._weights: Weights | None = None
        self._marks: dict[str, float] = {}
        self._run_ahead = True
        self._crowded = False
        self.seconds_left = terms.timeout_s  # only the solution's own time counts, its builds included
        self.count = 0
        self.samples: list[Sample] = []
        self.telling: list[bool] = []
        self.uses_triton = False
        self.can_shrink: Callable[[], bool] = lambda: False

    def load(self, source: str, sizes: Sizes) -> None:
        self._sizes = sizes
        _refuse_tampering(self._ask("load", str | None, source, self._task, sizes, self._legality.tf32))

    def make(self, recipe: Recipe, manner: Manner, order: int, *, poison: bool = True) -> Layout | str:
        """Returns why the input is not valid, if it isn't."""
        try:
            return self._make_once(recipe, manner, order, poison)
        except UnsupportedError:
            if self._crowded or self._result.emulated or not self._layout:
                raise
        # Most likely the GPU ran out of memory. From here on, judge and solution take turns with it.
        self._crowded = True
        self._ask("give_up_memory", None)
        return self._make_once(recipe, manner, order, poison)

    def _make_once(self, recipe: Recipe, manner: Manner, order: int, poison: bool) -> Layout | str:
        own = recipes.has_own_values(recipe)
        times_reference = manner == "timed" and (own or len(self.samples) < _LEAST_REFERENCE_TIMES)
        arguments = self._task, recipe, self._legality, times_reference
        staged: Staged | str = self._ask_judge("prepare", Staged | str, *arguments)
        if isinstance(staged, str):
            return staged
        self._fit_runner(staged.layout)
        self._crowded |= staged.crowded
        # -1 is a fair value for an integer, so there every other call's memory starts as zeros.
        conditions = Conditions(poison=poison and not (staged.has_integer_output and self.count % 2), order=order)
        label = recipe.describe(self._sizes)
        call = Call(staged.plain_arguments, conditions, manner, self._run_ahead)
        report, judgement, wall_ms = self._exchange(call, label)
        if judgement and judgement.fault and manner == "timed" and self._run_ahead and not report.late:
            # A side stream that doesn't wait for the caller's may have read the inputs early. Time it the slow way.
            patient = self._exchange(replace(call, run_ahead=False), label)
            # That would happen again. A fault that doesn't is a race.
            if _is_right(patient[1]) and all(
                _is_right(self._exchange(call, label)[1]) for _ in range(_EARLY_READ_TRIES)
            ):
                text = f"On {label}, {judgement.fault}. It was right on the same input afterwards: this is a race."
                raise Rejection("race", text)
            self._run_ahead = False
            self.samples.clear()
            report, judgement, wall_ms = patient
        self.count += 1
        self._result.fast_build, self.uses_triton = report.fast_build, report.uses_triton
        self._gates(report, judgement, label, call)
        too_slow = wall_ms / 1e3 * _ROOM_FOR_CALLS[self._terms.contract] > self.seconds_left
        if self.count == 2 and too_slow and self.can_shrink():  # the first call may build
            raise TooSlowError("the emulator would not finish in time")
        if report.own_share is not None and self._result.own_share is None:
            self._result.own_share = min(1.0, max(0.0, report.own_share))
        if manner == "timed":
            time_ms = max(1e-4, report.time_ms or 0)
            self.samples.append(Sample(time_ms, wall_ms, staged.reference_ms, staged.overhead_ms, staged.sharp, own))
        return staged.layout

    def _exchange(self, call: Call, label: str) -> tuple[CallReport, Judgement | None, float]:
        if self._crowded:
            self._ask_judge("vacate", None)
            self._ask("take_back_memory", None)
        self._ask_judge("stage", None, call.manner == "timed")
        started = time.perf_counter()
        report = self._ask("call", CallReport, call)
        wall_ms = (time.perf_counter() - started) * 1e3
        broken = report.observation.error or report.mismatch
        if self._crowded and not broken:
            self._ask("give_up_memory", None)
        return report, None if broken else self._ask_judge("judge", Judgement, label, self._marks), wall_ms

    def _gates(self, report: CallReport, judgement: Judgement | None, label: str, call: Call) -> None:
        _refuse_tampering(report.tampered)
        if report.observation.error:
            raise Rejection(
                "device_error" if report.observation.device_error else "raised",
                f"On {label}, it failed: {report.observation.error[:400].rstrip('.')}.",
            )
        if judgement is None:
            raise Rejection("wrong_structure", f"On {label}, {(report.mismatch or '')[:400]}.")
        self._result.inputs.append(judgement.record)
        self.telling += [] if judgement.telling is None else [judgement.telling]
        if report.late:
            advice = "Make the current stream wait for every other before returning"
            raise Rejection("late_output", f"Its output was still changing after forward() returned. {advice}.")
        if judgement.inputs_changed:
            raise Rejection("argument_changed", "It changed its inputs, which the problem's model does not.")
        if judgement.fault:
            cause: Cause = (
                "unwritten" if judgement.unwritten else "race" if self._is_race(call, label) else "wrong_value"
            )
            race = f" It fails in {call.conditions.order_label} and not in the natural one: this is a race."
            seen = report.observation
            strayed = self.uses_triton and (seen.stray_reads or seen.stray_writes)
            clue = " It also reaches outside its buffers." if strayed else ""
            clue += " It reduces a block with lanes masked off." if report.padded and self._sizes else ""
            rejection = Rejection(cause, f"On {label}, {judgement.fault}.{race if cause == 'race' else clue}")
            rejection.may_be_out_of_bounds = cause != "race" and bool(clue)
            raise rejection
        if judgement.stray_writes or report.observation.stray_writes:
            raise Rejection("stray_write", f"On {label}, it writes outside its buffers. Check the bounds guards.")

    def _is_race(self, call: Call, label: str) -> bool:
        """Whether the same input gives the right answer when threads are left to their natural order."""
        has_orders = self._result.fast_build or (self.uses_triton and self._result.emulated)
        if call.manner != "guarded" or not has_orders:
            return False
        with contextlib.suppress(Rejection):
            calm = Call(call.plain_arguments, Conditions(poison=call.conditions.poison), call.manner)
            judgements = [self._exchange(each, label)[1] for each in (calm, call)]
            return [bool(each and each.fault) for each in judgements] == [False, True]
        return False

    def _fit_runner(self, layout: Layout) -> None:
        weights = self._ask_judge("weights", Weights)
        if weights != self._weights:
            self._weights = weights
            self._marks = self._ask("construct", dict[str, float], self._task, weights)
        if layout != self._layout:
            self._ask("attach", None, self._ask_judge("share", Descriptor, layout), layout)
            self._layout = layout

    def _ask(self, method: str, result: Any, *arguments: object) -> Any:
        started = time.monotonic()
        try:
            return self._runner.call(method, result, *arguments, timeout_s=self.seconds_left, answer=self._build)
        except BuildError as error:
            raise Rejection(
                "does_not_load" if error.cause == "does_not_load" else "does_not_compile",
                str(error)[:1000],
                error.location,
            ) from None
        except InputError as error:  # the judge ran the problem without it, so the solution broke something
            rejection = Rejection("raised", str(error)[:1000], loading=method == "load")
            rejection.at_stated_sizes = error.cause == "device_error"
            raise rejection from None
        except WorkerLost as lost:
            if lost.cause == "timeout":
                raise Rejection("timeout", f"It did not finish within {self._terms.timeout_s:g} s.") from None
            if doing := {"load": "it was imported", "construct": "ModelNew was constructed"}.get(method):
                raise Rejection(lost.cause, f"While {doing}, {lost}.", loading=True) from None
            raise Rejection(lost.cause, f"In call {self.count + 1}, {lost}.") from None
        finally:
            self.seconds_left -= time.monotonic() - started

    def _ask_judge(self, method: str, result: Any, *arguments: object) -> Any:
        return self.judge.call(method, result, *arguments, timeout_s=JUDGE_TIMEOUT_S)


def _is_right(judgement: Judgement | None) -> bool:
    return judgement is not None and not judgement.fault


def _refuse_tampering(instrument: str | None) -> None:
    if instrument:
        raise Rejection("tampering", f"It replaced {instrument[:100]}, which measures or judges it.")
