"""One check: which calls are made, in what order, and what they add up to."""

import random

from msgspec.structs import replace

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.checking.calls import Calls
from kernelgauge.checking.clock import summarise_times
from kernelgauge.checking.messages import Layout, Manner
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Gate, Result, Terms
from kernelgauge.devices.facts import FORWARD_ORDER, NATURAL_ORDER, REVERSE_ORDER
from kernelgauge.task.recipe import Recipe, Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials import plan as recipes
from kernelgauge.trials.suite import SuiteInput, shipped_inputs

_GUARDED_ORDERS = (FORWARD_ORDER, REVERSE_ORDER, REVERSE_ORDER + 1)
_UNREFEREEABLE = "the problem is unrefereeable: no input tells its answer from zeros, a constant or a lower precision"
_TOO_LOOSE = (
    "its error could come from a long serial sum, which is legal, or from a lower precision, and no input of this "
    "problem tells which. Add the terms in a tree or in blocks"
)


class Attempt:
    """Fills in `result`. Raises Rejection at the first gate that fails."""

    def __init__(self, task: Task, terms: Terms, result: Result, calls: Calls, sizes: Sizes) -> None:
        self._task = task
        self._terms = terms
        self._result = result
        self._calls = calls
        self._sizes = sizes
        self._random = random.Random(result.seed)
        self._shipped = [] if terms.suite else shipped_inputs(task, terms.contract)  # tried beside ours
        result.suite = "given" if terms.suite else "shipped" if self._shipped else None

    def run(self, shapes: Shapes | None, bytes_per_ms: float) -> None:
        first = self._calls.make(self._own_values(), self._usual_manner, FORWARD_ORDER)
        if isinstance(first, str):
            raise UnsupportedError(f"the problem is unrefereeable on its own inputs: {first}", cause="unrefereeable")
        self._calls.samples.clear()  # a first call may build, tune or capture
        suite = self._terms.suite.require(self._task, self._terms.contract) if self._terms.suite else None
        self._try_values(sum(slot is not None and "float" in slot.dtype for slot in first.inputs), suite)
        self._calls.make(self._own_values(), "profiled", FORWARD_ORDER)
        # Only kernels that we built can be made to take turns. These calls come last, since they are on another path.
        orders = _GUARDED_ORDERS if self._result.fast_build else _GUARDED_ORDERS[:1] if self._calls.uses_triton else ()
        for order in () if self._result.emulated else orders:
            self._calls.make(self._own_values() if order % 2 else Recipe("normal", seed=self._seed()), "guarded", order)
        guarded = self._result.emulated or self._result.fast_build or self._calls.uses_triton
        if guarded:  # with zeros around its buffers, since a maximum drops the NaN that a stray load finds in poison
            self._calls.make(self._own_values(), "guarded", NATURAL_ORDER, poison=False)
        if suite is not None:
            others = [self._afresh(each.recipe) for each in suite if not each.is_within("fixed")]
        else:
            others = recipes.general_recipes(self._random, self._sizes, shapes) if shapes else []
            others += [self._afresh(each.recipe) for each in self._shipped if not each.is_within("fixed")]
        for turn, recipe in enumerate(others):
            self._calls.make(recipe, "guarded" if guarded else "profiled", FORWARD_ORDER + turn)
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
            if not self._is_proven():
                self._call_each([self._afresh(recipe)])

    def _call_each(self, chosen: list[Recipe]) -> None:
        for turn, recipe in enumerate(chosen):
            self._calls.make(recipe, self._usual_manner, REVERSE_ORDER + turn)

    def _afresh(self, recipe: Recipe) -> Recipe:
        """A suite's seeds are public."""
        other_weights = recipe.changes_weights
        weights_seed = self._seed() if other_weights else None
        sizes = recipe.sizes or self._sizes
        return replace(recipe, sizes=sizes, seed=self._seed(), other_weights=other_weights, weights_seed=weights_seed)

    def _is_proven(self) -> bool:
        """Whether the calls so far rule out zeros, a constant and a lower precision.

        A sharp input does. With none, a long serial sum may legally err as much as those do, but most kernels don't.
        """
        telling = self._calls.telling
        return any(each.sharp for each in self._result.inputs) or 2 * sum(telling) > len(telling)

    def _conclude(self, layout: Layout, bytes_per_ms: float) -> None:
        result, share = self._result, self._result.own_share or 0
        measure = "estimated work" if result.emulated else "device time"
        share_text = f"{share:.0%} of its {measure} is in its own kernels"
        if share < self._terms.min_own_share:
            raise Rejection(
                "not_own_kernels", f"Only {share_text}, and the task demands {self._terms.min_own_share:.0%}."
            )
        if self._calls.samples:
            sizes = [sum(slot.size_bytes for slot in slots if slot) for slots in (layout.inputs, layout.outputs)]
            result.timing = summarise_times(self._calls.samples, sizes[0], sizes[1], bytes_per_ms)
            result.speedup = result.timing.reference_ms / result.timing.time_ms
        sharp = sum(each.sharp for each in result.inputs)
        if not self._is_proven():
            raise UnsupportedError(_TOO_LOOSE if self._calls.telling else _UNREFEREEABLE, cause="unrefereeable")
        nearest = max(result.inputs, key=lambda each: each.error_ulp / max(1, each.bound_ulp))
        margin = f"{nearest.error_ulp:,.0f} of {nearest.bound_ulp:,.0f} ULP"
        forced = "forced thread orders" if result.emulated else "forced warp orders"
        tried = f"{len(result.inputs)} inputs" + ", with this problem's shipped suite" * bool(self._shipped)
        details = {
            "builds": "it compiles, imports and constructs",
            "runs": f"{self._calls.count} calls raised nothing",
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

    def _own_values(self) -> Recipe:
        return Recipe(sizes=self._sizes, seed=self._seed())

    def _seed(self) -> int:
        return recipes.fresh_seed(self._random)
