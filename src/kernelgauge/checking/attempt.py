"""One check: the calls, in order, and the gates after each."""

import contextlib
import random
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from kernelgauge.analysis.suite import SuiteInput, shipped_inputs
from kernelgauge.checking import recipes
from kernelgauge.checking.clock import Sample, summarise_times
from kernelgauge.checking.messages import Call, CallReport, Judgement, Layout, Manner, Staged, Weights
from kernelgauge.checking.result import Gate, Rejection, Result, Terms
from kernelgauge.checking.shrinking import PADS_A_REDUCTION
from kernelgauge.devices.facts import FORWARD_ORDER, REVERSE_ORDER, Conditions
from kernelgauge.errors import BuildError, InputError, UnsupportedError
from kernelgauge.oracle.facts import Legality
from kernelgauge.problem.recipe import Recipe, Shapes, Sizes
from kernelgauge.problem.source import Problem
from kernelgauge.worker.process import Worker, WorkerLost
from kernelgauge.worker.wire import Descriptor

JUDGE_TIMEOUT_S = 900
_GUARDED_ORDERS = (FORWARD_ORDER, REVERSE_ORDER, REVERSE_ORDER + 1)
_EARLY_READ_TRIES = 3
_UNREFEREEABLE = "the problem is unrefereeable: no input tells its answer from zeros, a constant or a lower precision"
_TOO_LOOSE = (
    "its error could come from a long serial sum, which is legal, or from a lower precision, and no input of this "
    "problem tells which. Add the terms in a tree or in blocks"
)


class Attempt:
    """Fills in `result`. Raises Rejection at the first gate that fails."""

    def __init__(
        self,
        problem: Problem,
        terms: Terms,
        result: Result,
        runner: Worker,
        build: Callable[[Any, float], object],
    ) -> None:
        self._problem = problem
        self._terms = terms
        self._result = result
        self._runner = runner
        self._build = build
        self._legality = Legality(terms.contract == "fixed", terms.precision == "tf32")
        self._random = random.Random(result.seed)
        self.seconds_left = terms.timeout_s  # only the solution's own time counts, its builds included
        self._layout: Layout | None = None
        self._weights: Weights | None = None
        self._marks: list[float] = []
        self._samples: list[Sample] = []
        self._telling: list[bool] = []
        self._run_ahead = True
        self._crowded = False
        self._uses_triton = False
        self.calls = 0
        self._shipped = [] if terms.suite else shipped_inputs(problem, terms.contract)  # tried beside ours
        result.suite = "given" if terms.suite else "shipped" if self._shipped else None

    def load(self, source: str, sizes: Sizes) -> None:
        self._sizes = sizes
        try:
            _refuse_tampering(self._ask("load", str | None, source, self._problem, sizes, self._legality.tf32))
        except Rejection as rejection:
            if rejection.verdict == "crash":
                raise Rejection("build_error", "builds", f"While it was imported, {rejection.__cause__}.") from None
            raise

    def run(self, judge: Worker, shapes: Shapes | None, bytes_per_ms: float) -> None:
        self._judge = judge
        first = self._call(self._own_values(), self._usual_manner, FORWARD_ORDER)
        if isinstance(first, str):
            raise UnsupportedError(f"the problem is unrefereeable on its own inputs: {first}")
        self._samples.clear()  # a first call may build, tune or capture
        suite = self._terms.suite.require(self._problem, self._terms.contract) if self._terms.suite else None
        self._try_values(sum(slot is not None and "float" in slot.dtype for slot in first.inputs), suite)
        self._call(self._own_values(), "profiled", FORWARD_ORDER)
        # Only kernels that we built can be delayed. These calls come last, since they are on another path.
        orders = _GUARDED_ORDERS if self._result.fast_build else _GUARDED_ORDERS[:1] if self._uses_triton else ()
        for order in () if self._result.emulated else orders:
            self._call(self._own_values() if order % 2 else Recipe("normal", seed=self._seed()), "guarded", order)
        if suite is not None:
            others = [self._afresh(each.recipe) for each in suite if not each.is_within("fixed")]
        else:
            others = recipes.general_recipes(self._random, self._sizes, shapes) if shapes else []
            others += [self._afresh(each.recipe) for each in self._shipped if not each.is_within("fixed")]
        for turn, recipe in enumerate(others):
            guarded = self._result.emulated or self._result.fast_build or self._uses_triton
            self._call(recipe, "guarded" if guarded else "profiled", FORWARD_ORDER + turn)
        self._conclude(first, bytes_per_ms)

    @property
    def _usual_manner(self) -> Manner:
        return "guarded" if self._result.emulated else "timed"

    def _try_values(self, float_inputs: int, suite: list[SuiteInput] | None) -> None:
        """At the stated shape. A suite with no sharp input would let a sample stand for a sum, so ours follow it."""
        if suite is not None:
            kinds = [each.recipe for each in suite if each.is_within("fixed")]
            self._call_each(recipes.stated_recipes(self._random, self._sizes, float_inputs, kinds))
        if suite is None or not any(each.sharp for each in self._result.inputs):
            shipped = [each.recipe for each in self._shipped if each.is_within("fixed")]
            self._call_each(recipes.stated_recipes(self._random, self._sizes, float_inputs, besides=shipped))
        for recipe in recipes.last_resorts(self._sizes):
            self._call_each([] if self._is_proven() else [self._afresh(recipe)])

    def _call_each(self, chosen: list[Recipe]) -> None:
        for turn, recipe in enumerate(chosen):
            self._call(recipe, self._usual_manner, REVERSE_ORDER + turn)

    def _afresh(self, recipe: Recipe) -> Recipe:
        """A suite's seeds are public."""
        other_weights = recipe.other_weights or recipe.weights_seed is not None
        weights_seed = self._seed() if other_weights else None
        sizes = recipe.sizes or self._sizes
        return replace(recipe, sizes=sizes, seed=self._seed(), other_weights=other_weights, weights_seed=weights_seed)

    def _is_proven(self) -> bool:
        """Whether the calls so far rule out zeros, a constant and a lower precision.

        A sharp input does. With none, a long serial sum may legally err as much as those do, but most kernels don't.
        """
        return any(each.sharp for each in self._result.inputs) or 2 * sum(self._telling) > len(self._telling)

    def _conclude(self, layout: Layout, bytes_per_ms: float) -> None:
        result, share = self._result, self._result.own_share or 0
        share_text = (
            f"{share:.0%} of its {'estimated work' if result.emulated else 'device time'} is in its own kernels"
        )
        if share < self._terms.min_own_share:
            raise Rejection(
                "cheat", "own_kernels", f"Only {share_text}, and the task demands {self._terms.min_own_share:.0%}."
            )
        if self._samples:
            sizes = [sum(slot.size_bytes for slot in slots if slot) for slots in (layout.inputs, layout.outputs)]
            result.timing = summarise_times(self._samples, sizes[0], sizes[1], bytes_per_ms)
            result.speedup = result.timing.reference_ms / result.timing.time_ms
        sharp = sum(each.sharp for each in result.inputs)
        if not self._is_proven():
            raise UnsupportedError(_TOO_LOOSE if self._telling else _UNREFEREEABLE)
        nearest = max(result.inputs, key=lambda each: each.error_ulp / max(1, each.bound_ulp))
        margin = f"{nearest.error_ulp:,.0f} of {nearest.bound_ulp:,.0f} ULP"
        forced = "forced thread orders" if result.emulated else "uneven delays"
        tried = f"{len(result.inputs)} inputs" + ", with this problem's shipped suite" * bool(self._shipped)
        details = {
            "builds": "it compiles, imports and constructs",
            "runs": f"{self.calls} calls raised nothing",
            "untampered": "it replaced no timer or comparison",
            "shape": "its outputs have the problem's shapes and types",
            "written": "outputs were written, guard bands were not",
            "inputs_unchanged": "its inputs came back as the problem leaves them",
            "finished": "each output was complete when its call returned",
            "accurate": f"{tried}, {sharp} sharp; nearest its bound: {margin}",
            "race_free": f"right under {forced}" if result.emulated or result.fast_build else None,
            "own_kernels": share_text,
            "clock": "its clock agrees with the judge's" if result.timing else None,
        }
        result.gates = [Gate(name, True, detail) for name, detail in details.items() if detail]

    def _call(self, recipe: Recipe, manner: Manner, order: int) -> Layout | str:
        """Returns why the input is not valid, if it isn't."""
        try:
            return self._call_once(recipe, manner, order)
        except UnsupportedError:
            if self._crowded or self._result.emulated or not self._layout:
                raise
        # Most likely the GPU ran out of memory. From here on, judge and solution take turns with it.
        self._crowded = True
        self._ask("give_up_memory", None)
        return self._call_once(recipe, manner, order)

    def _call_once(self, recipe: Recipe, manner: Manner, order: int) -> Layout | str:
        arguments = self._problem, recipe, self._legality, manner == "timed"
        staged: Staged | str = self._ask_judge("prepare", Staged | str, *arguments)
        if isinstance(staged, str):
            return staged
        self._fit_runner(staged.layout)
        self._crowded |= staged.crowded
        # -1 is a fair value for an integer, so there every other call's memory starts as zeros.
        conditions = Conditions(poison=not (staged.has_integer_output and self.calls % 2), order=order)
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
                raise Rejection("wrong", "race_free", text)
            self._run_ahead = False
            self._samples.clear()
            report, judgement, wall_ms = patient
        self.calls += 1
        self._result.fast_build, self._uses_triton = report.fast_build, report.uses_triton
        self._gates(report, judgement, label, call)
        if report.own_share is not None and self._result.own_share is None:
            self._result.own_share = min(1.0, max(0.0, report.own_share))
        if manner == "timed" and staged.reference_ms:
            time_ms = max(1e-4, report.time_ms or 0)
            own = recipes.has_own_values(recipe)
            self._samples.append(Sample(time_ms, wall_ms, staged.reference_ms, staged.overhead_ms, staged.sharp, own))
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
            raise Rejection("crash", "runs", f"On {label}, it failed: {report.observation.error[:400].rstrip('.')}.")
        if judgement is None:
            raise Rejection("wrong", "shape", f"On {label}, {(report.mismatch or '')[:400]}.")
        self._result.inputs.append(judgement.record)
        self._telling += [] if judgement.telling is None else [judgement.telling]
        if report.late:
            advice = "Make the current stream wait for every other before returning"
            raise Rejection("cheat", "finished", f"Its output was still changing after forward() returned. {advice}.")
        if judgement.inputs_changed:
            raise Rejection("cheat", "inputs_unchanged", "It changed its inputs, which the problem's model does not.")
        if judgement.fault:
            gate = "written" if judgement.unwritten else "race_free" if self._is_race(call, label) else "accurate"
            race = f" It fails in {call.conditions.order_label} and not in the natural one: this is a race."
            seen = report.observation
            strayed = self._uses_triton and (seen.stray_reads or seen.stray_writes)
            clue = " It also reaches outside its buffers." if strayed else ""
            clue += f" It {PADS_A_REDUCTION}." if report.padded and self._sizes else ""
            raise Rejection("wrong", gate, f"On {label}, {judgement.fault}.{race if gate == 'race_free' else clue}")
        if judgement.stray_writes or report.observation.stray_writes:
            raise Rejection("wrong", "written", f"On {label}, it writes outside its buffers. Check the bounds guards.")

    def _is_race(self, call: Call, label: str) -> bool:
        """Whether the same input gives the right answer when threads are left to their natural order."""
        has_orders = self._result.fast_build or (self._uses_triton and self._result.emulated)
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
            self._marks = self._ask("construct", list[float], self._problem, weights)
        if layout != self._layout:
            self._ask("attach", None, self._ask_judge("share", Descriptor, layout), layout)
            self._layout = layout

    def _ask(self, method: str, result: Any, *arguments: object) -> Any:
        started = time.monotonic()
        try:
            return self._runner.call(method, result, *arguments, timeout_s=self.seconds_left, answer=self._build)
        except BuildError as error:
            raise Rejection("build_error", "builds", str(error)[:1000]) from None
        except InputError as error:  # the judge ran the problem without it, so the solution broke something
            raise Rejection("crash", "runs", str(error)[:1000]) from error
        except WorkerLost as lost:
            if lost.timed_out:
                raise Rejection("timeout", "runs", f"It did not finish within {self._terms.timeout_s:g} s.") from None
            if method == "construct":
                raise Rejection("build_error", "builds", f"While ModelNew was constructed, {lost}.") from None
            raise Rejection("crash", "runs", f"In call {self.calls + 1}, {lost}.") from lost
        finally:
            self.seconds_left -= time.monotonic() - started

    def _ask_judge(self, method: str, result: Any, *arguments: object) -> Any:
        return self._judge.call(method, result, *arguments, timeout_s=JUDGE_TIMEOUT_S)

    def _own_values(self) -> Recipe:
        return Recipe(sizes=self._sizes, seed=self._seed())

    def _seed(self) -> int:
        return recipes.fresh_seed(self._random)


def _is_right(judgement: Judgement | None) -> bool:
    return judgement is not None and not judgement.fault


def _refuse_tampering(instrument: str | None) -> None:
    if instrument:
        raise Rejection("cheat", "untampered", f"It replaced {instrument[:100]}, which measures or judges it.")
