"""One check at one set of sizes: its trials, round by round, and what they add up to."""

import random
import statistics
from collections.abc import Callable

from kernelgauge.base.causes import Location
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.checking.calls import Calls
from kernelgauge.checking.clock import hold_to_profile, summarise_times
from kernelgauge.checking.further import Further
from kernelgauge.checking.messages import Manner, Staged
from kernelgauge.checking.native import final_word, on_calls
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Gate, Result, Terms, Timing, WorkloadResult
from kernelgauge.checking.score import score
from kernelgauge.checking.shrinking import may_be_tied, tied
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.devices.facts import FORWARD_ORDER
from kernelgauge.formats.catalogue import NAMED
from kernelgauge.process.worker import WorkerLost
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Recipe, Shapes, Sizes, describe_sizes, resized
from kernelgauge.task.task import Task
from kernelgauge.trials.plan import CheckPlan, places_on
from kernelgauge.trials.suite import SuiteInput, shipped_inputs
from kernelgauge.trials.trial import Trial

_UNREFEREEABLE = "the problem is unrefereeable: no input tells its answer from zeros, a constant or a lower precision"
_TOO_LOOSE = (
    "its error could come from a long serial sum, which is legal, or from a lower precision, and no input of this "
    "problem tells which. Add the terms in a tree or in blocks"
)

# What a right kernel meets, if it draws other random numbers than PyTorch does.
_BY_CHANCE = (
    "wrong_value",
    "wrong_update",
    "wrong_gradient",
    "wrong_after_earlier_calls",
    "lower_precision",
    "unrefereeable",
)


class Attempt:
    """Fills in `result`. Raises Rejection at the first gate that fails."""

    def __init__(
        self, task: Task, solution: Solution, terms: Terms, result: Result, calls: Calls, can: Capabilities
    ) -> None:
        self._task = task
        self._solution = solution
        self._terms = terms
        self._result = result
        self._calls = calls
        self._can = can
        self._usual: Manner = "timed" if can.times else "guarded"
        self._timings: dict[int, Timing] = {}  # by workload
        self._shipped = [] if terms.suite else shipped_inputs(task, terms.contract)  # tried beside ours
        self._suite = terms.suite.require(task, terms.contract) if terms.suite else None
        result.suite = "given" if terms.suite else "shipped" if self._shipped else None

    def run(self, shapes: Shapes, sizes: Sizes) -> Further:
        """Returns what is left to try, which is nothing that this device could reject it for."""
        plan = self._plan(shapes, sizes)
        try:
            self._try_each(plan, sizes, shapes.workloads)
        finally:
            complaints = self._calls.native_complaints
            self._result.native = on_calls(
                self._task, self._result, complaints, met_all=len(complaints) > len(shapes.workloads)
            )
        if not self._can.runs_stated_sizes:
            self._calls.refuse_strays(shapes.vast)
        further = Further(self._task, self._terms, self._result, shapes, sizes)
        further.demand(self._calls, self._can, shapes, sizes)
        self._conclude()
        return further

    def first_trials(self, shapes: Shapes, sizes: Sizes) -> list[Trial]:
        """Those that `run` will begin with."""
        return self._values(self._plan(shapes, sizes))

    def _plan(self, shapes: Shapes, sizes: Sizes) -> CheckPlan:
        places = places_on(self._can, self._task, shapes, sizes)
        return CheckPlan(places, self._terms.contract, shapes.float_inputs, random.Random(self._result.seed))

    def _values(self, plan: CheckPlan) -> list[Trial]:
        """Where it is timed, one more comes first: that call may build, tune or capture."""
        trials = plan.values(instead=self._recipes(self._suite, True), besides=self._recipes(self._shipped, True) or ())
        return [plan.own_values(), *trials] if self._can.times else trials

    def _try_each(self, plan: CheckPlan, sizes: Sizes, others: list[Sizes]) -> None:
        """A wrong answer in one workload doesn't keep the others from their verdicts."""
        rejections: list[Rejection] = []
        favoured = plan.favour(list(filter(self._is_timed, others)))
        for each in (sizes, *others):
            record, calls_before = self._result.workloads[self._task.place_of(each)], self._calls.count
            record.shrunk_to = resized(each)
            try:
                self._try_main(plan) if each is sizes else self._try_other(plan, each, each is favoured)
                record.verdict = "pass"
            except UnsupportedError:
                if not rejections:
                    raise
                break
            except Rejection as rejection:
                is_in_doubt = record.shrunk_to and self._calls.count <= calls_before + 1
                if is_in_doubt and each is not sizes and may_be_tied(self._task, self._solution, each, [], rejection):
                    record.verdict = "inconclusive"
                    raise rejections[0] if rejections else tied(rejection, each) from None
                record.verdict = rejection.verdict
                rejections.append(rejection)
                if is_in_doubt or not rejection.leaves_it_usable or not self._terms.every_workload:
                    break
        if rejections:
            raise min(rejections, key=lambda each: each.verdict != "cheat")

    def _is_timed(self, sizes: Sizes) -> bool:
        return self._can.times and self._task.listed(sizes).timed

    def _try_other(self, plan: CheckPlan, sizes: Sizes, is_favoured: bool) -> None:
        self._calls.turn_to(sizes)
        trials = plan.at_workload(sizes, timed=self._is_timed(sizes), favoured=is_favoured)
        first = self._make_first(trials[0])
        for trial in trials[1:]:
            if self._calls.has_a_very_slow_reference:
                break
            is_for_the_clock = trial.recipe.has_own_values and not trial.recipe.altered_draws
            if not (is_for_the_clock and self._calls.has_timed_a_slow_reference):
                self._calls.make(trial, self._usual)
        # A timed call has no guard bands, and a ragged workload may be the only one at which a kernel strays.
        is_affordable = not first.crowded and not self._calls.has_a_very_slow_reference
        if self._can.times and self._calls.careful_manner == "guarded" and is_affordable:
            self._calls.make(plan.at_workload(sizes, timed=False)[0], "guarded")
        if self._can.times and self._terms.min_own_share:
            self._calls.make(plan.at_workload(sizes, timed=False)[0], "profiled")
        self._note_time(sizes, first)

    def _make_first(self, trial: Trial) -> Staged:
        first = self._calls.make(trial, self._usual)
        if isinstance(first, str):
            where = f", in {self._task.listed(trial.recipe.sizes).name}" * bool(self._task.workloads)
            raise UnsupportedError(
                f"the problem is unrefereeable on its own inputs{where}: {first}", cause="unrefereeable"
            )
        self._calls.samples.clear()  # a first call may build, tune or capture
        return first

    def _note_time(self, sizes: Sizes, first: Staged) -> None:
        if self._calls.samples and self._is_timed(sizes):
            calls, place = self._calls, self._task.place_of(sizes)
            timing = summarise_times(calls.samples, *first.moved_bytes, first.bytes_per_ms, calls.arithmetic_ms)
            timing.baseline, timing.kernels = self._terms.baseline, calls.kernels.get(place, [])
            self._timings[place] = timing

    def _try_main(self, plan: CheckPlan) -> None:
        try:
            first = self._try_values(plan)
        except (Rejection, UnsupportedError) as failure:
            if self._calls.count > 1 or failure.cause not in _BY_CHANCE or not self._calls.judge.draws_otherwise():
                raise
            self._calls.by_distribution, self._result.inputs = True, []
            self._calls.native_complaints.clear()
            first = self._try_values(plan)
        if self._can.times:
            hold_to_profile(self._calls.samples, lambda: self._calls.profile(plan.own_values()))
        # These calls come last, since they are on another path.
        manner = self._calls.careful_manner
        for trial in plan.guarded() if manner == "guarded" else ():
            if self._calls.takes_turns or trial.conditions.order <= FORWARD_ORDER:
                self._calls.make(trial, manner)
        for trial in plan.elsewhere(
            instead=self._recipes(self._suite, False), besides=self._recipes(self._shipped, False) or ()
        ):
            self._calls.make(trial, manner)
        self._note_time(plan.places.stated, first)

    def _try_values(self, plan: CheckPlan) -> Staged:
        """At the stated shape. A suite with no sharp input would let a sample stand for a sum, so ours follow it."""
        trials = self._values(plan)
        first = self._make_first(trials.pop(0))
        for trial in trials:
            self._calls.make(trial, self._usual)
        if self._suite is not None and not any(each.sharp for each in self._result.inputs):
            for trial in plan.values():
                self._calls.make(trial, self._usual)
        for trial in plan.last_resorts():
            if not self._is_proven():
                self._calls.make(trial, self._usual)
        return first

    @staticmethod
    def _recipes(suite: list[SuiteInput] | None, at_stated_shape: bool) -> list[Recipe] | None:
        return None if suite is None else [each.recipe for each in suite if each.is_within("fixed") == at_stated_shape]

    def _is_proven(self) -> bool:
        """Whether the calls so far rule out zeros, a constant and a lower precision.

        A sharp input does. With none, a long serial sum may legally err as much as those do, but most kernels don't.
        """
        telling = self._calls.telling
        return any(each.sharp for each in self._result.inputs) or 2 * sum(telling) > len(telling)

    def _conclude(self) -> None:
        result, calls = self._result, self._calls
        share = result.own_share = statistics.fmean(calls.own_shares.values() or [0])
        share_text = (
            f"{share:.0%} of its {'device time' if self._can.times else 'estimated work'} is in its own kernels"
        )
        if share < self._terms.min_own_share:
            raise Rejection(
                "not_own_kernels", f"Only {share_text}, and the task demands {self._terms.min_own_share:.0%}."
            )
        is_proven = self._is_proven()
        for place, timing in sorted(self._timings.items()) if is_proven or self._terms.times_unrefereeable else ():
            record, result.timing = result.workloads[place], result.timing or timing
            record.time_ms, record.reference_ms = timing.time_ms, timing.reference_ms
            record.speedup = timing.reference_ms / timing.time_ms
        if speedups := [each.speedup for each in result.workloads if each.speedup]:
            result.speedup = statistics.geometric_mean(speedups) if len(speedups) > 1 else speedups[0]
        if not is_proven:
            raise UnsupportedError(_TOO_LOOSE if calls.telling else _UNREFEREEABLE, cause="unrefereeable")
        result.score = score("pass", *self._timings.values())
        sharp = sum(each.sharp for each in result.inputs)
        nearest = max(result.inputs, key=lambda each: each.error_ulp / max(1, each.bound_ulp))
        margin = f"{nearest.error_ulp:,.0f} of {nearest.bound_ulp:,.0f} ULP"
        forced = "forced thread orders" if self._can.guards_every_call else "forced warp orders"
        tried = f"{len(result.inputs)} inputs" + ", with this problem's shipped suite" * bool(self._shipped)
        details = {
            "builds": "it compiles, imports and constructs",
            "runs": f"{calls.count} calls raised nothing",
            "untampered": "it replaced no timer or comparison",
            "shape": "its outputs have the problem's shapes and types",
            "written": "outputs were written, guard bands were not",
            "inputs_unchanged": "the inputs that the problem leaves alone came back unchanged",
            "finished": "each output was complete when its call returned",
            "accurate": f"{tried}, {sharp} sharp; nearest its bound: {margin}",
            "race_free": f"right under {forced}" if self._can.guards_every_call or result.fast_build else None,
            "own_kernels": share_text,
            "clock": "its clock agrees with the judge's" if result.timing else None,
        }
        result.gates = [Gate(name, True, detail) for name, detail in details.items() if detail]
        result.verdict, result.cause, result.location, result.reason = "pass", None, None, self._praise()

    def _praise(self) -> str:
        result = self._result
        text = f"It is within the measured bound on all {len(result.inputs)} inputs"
        tried, listed = sum(bool(each.verdict) for each in result.workloads), len(result.workloads)
        text += f", in {tried if tried < listed else 'all'} of its {listed} workloads" * (listed > 1)
        if result.gradients:
            text += f", with the gradient{'s' * (len(result.gradients) > 1)} of {_few(result.gradients)}"
        if self._calls.by_distribution:
            text = f"The reference is random, and it has that distribution on all {len(result.inputs)} inputs"
        text += f", shrunk to fit the emulator ({describe_sizes(result.shrunk_to)})" * bool(result.shrunk_to)
        reference = "compiled reference" if self._terms.baseline == "compile" else "reference"
        text += f", at {result.speedup:.2f} times the {reference}'s speed." if result.speedup else "."
        doubts = []
        if self._calls.backward_passes and not result.gradients:
            how = "Give an input requires_grad" + ", or add --backward" * (self._task.format in NAMED)
            doubts.append(f"Its backward pass ({_few(self._calls.backward_passes)}) was not judged. {how}.")
        if blunt := [each for each in result.gradients if each not in self._calls.told_gradients]:
            doubts.append(f"No input could tell the gradient of {_few(blunt)} from a constant or a lower precision.")
        result.warnings = [*result.warnings, *doubts]
        return " ".join([text, *doubts])


def _few(names: list[str]) -> str:
    return ", ".join(each[:60] for each in names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)


def settle(task: Task, solution: Solution, result: Result, check: Callable[[], None]) -> Result:
    """Whatever ends the check becomes its verdict. Only InputError is raised."""
    result.format, result.workloads = task.format, untried(task)
    try:
        check()
    except Rejection as rejection:
        result.verdict, result.reason = rejection.verdict, str(rejection)
        result.gates, result.cause, result.location = rejection.gates, rejection.cause, rejection.location
        result.scripts = [rejection.script] if rejection.script else []
    except (UnsupportedError, WorkerLost) as error:
        is_lost = isinstance(error, WorkerLost)
        text = f"the judge failed: {error}" if is_lost else str(error)[:1000].rstrip(".")
        result.verdict, result.reason, result.location = "inconclusive", f"{text[:1].upper()}{text[1:]}.", Location()
        result.cause = "checker_failed" if is_lost and error.cause != "killed" else error.cause
    if not result.passed:
        if result.cause != "unrefereeable":  # which has none, unless its terms ask for them
            result.withdraw_times()
        result.score = score(result.verdict)
    if len(result.workloads) == 1 or (
        result.cause == "may_be_tied" and not any(each.verdict == "pass" for each in result.workloads)
    ):
        result.workloads[task.main_workload].verdict = result.verdict
    result.native = final_word(task, solution.text, result)
    return result


def untried(task: Task) -> list[WorkloadResult]:
    return [WorkloadResult(each.name) for each in task.workloads or [task.listed({})]]
