"""The inputs that the witness search tries, in order."""

import ast
import math
from collections.abc import Iterable

from msgspec.structs import replace

from kernelgauge.devices.facts import FORWARD_ORDER, NATURAL_ORDER, REVERSE_ORDER, Conditions
from kernelgauge.run.records import Plan
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.source import parse_python
from kernelgauge.task.task import Task
from kernelgauge.trials.protocols import find_protocol
from kernelgauge.trials.trial import Places, Trial

_SHUFFLED = REVERSE_ORDER + 1
_MOST_CONSTANTS = 8

_OWN, _NORMAL, _NEGATIVE = Recipe(), Recipe("normal"), Recipe(scale=-1, offset=-1)
_NEEDLES = Recipe("normal", structure="needles")
_OTHER_WEIGHTS = Recipe("normal", other_weights=True, seed=1)
# The first round: these, and the values that `check` uses.
_FIRST = [Recipe("normal", structure="thresholds")]
# For a suite of two inputs, whose second must have another shape, other weights and large values all at once.
_GRADED = [Recipe(each, structure="graded", seed=1) for each in ("native", "normal")]
# The second round, for mutants that nothing has shown wrong.
_DEEP = [
    Recipe("log_uniform"),
    *(Recipe("normal", scale=scale) for scale in (1e-6, 0.05)),
    *(Recipe(scale=scale) for scale in (1e-3, 1e3)),  # with one sign, a sum stays valid at any scale
    Recipe(scale=-1e12, offset=-1e12),  # beyond a large number that stands in for infinity
    Recipe(scale=1e12, offset=1e12),
    Recipe(scale=1e-2, offset=1),  # a variance that cancels; a product that lasts
    Recipe(scale=0),
    Recipe(scale=0, offset=0.7),  # no variance, and everything ties
    Recipe("normal", structure="rising"),  # a running maximum that keeps moving
    Recipe("normal", structure="falling"),
    Recipe("normal", scale=2**10, structure="needles"),  # outweighs a bias
    Recipe("normal", scale=8, structure="spikes"),
    Recipe("normal", seed=1),  # other places for the extremes
]
_DEEP_AT_EDGES = [Recipe("normal", scale=24), Recipe("normal", scale=1e-3), Recipe("normal", structure="ties")]
_DEEP_AT_EDGES += [Recipe("normal", offset=-100), Recipe("normal", structure="rising")]


def plan_trials(places: Places, constants: tuple[float, ...] = ()) -> list[Trial]:
    """Where `small` is not `stated`, an input runs small first, and at full size only where that paid.

    A problem with no other shape at all pays the full price for every cell, and gets the first round only.
    """
    stated, small, edges, has_weights = places.stated, places.small, places.edges, places.has_weights
    plan = _Planner(stated, small)

    def in_range(recipes: Iterable[Recipe]) -> list[Recipe]:
        return [each for each in recipes if places.range == "wide" or not each.is_wide]

    # Most mutants fail both, which proves the fault and settles `check` and the protocols that use these values.
    plan.trials.append(Trial(Recipe(sizes=stated), required=True))
    plan.trials.append(Trial(Recipe(sizes=stated), Conditions(poison=True), required=True, repeats=0))

    # Some faults show only at full size, so these two need no small trial first.
    plan.at_full_size.append(_strict(_NORMAL, stated, REVERSE_ORDER, required=True))
    plan.at_full_size.append(_strict(_NEEDLES, stated, NATURAL_ORDER))
    if small == stated:
        plan.flush()
    for order in (FORWARD_ORDER, _SHUFFLED, REVERSE_ORDER, _SHUFFLED + 1):
        plan.add(_OWN, order, required=True)
    inputs = find_protocol("kernelgauge").inputs
    given = [each for each in inputs if each.contract == "any" and each.is_tried_under(places.range)]
    used = [kind for each in given for kind in each.kinds(places.drawn)]
    for index, recipe in enumerate(values := in_range([*used, *_FIRST])):
        if recipe not in (_OWN, _NORMAL, _NEEDLES, *values[:index]):
            plan.add(recipe, NATURAL_ORDER)
    plan.trials += [_strict(_OTHER_WEIGHTS, small, FORWARD_ORDER)] * has_weights
    for sizes in edges:
        at_edge = (_OWN, FORWARD_ORDER), (_NORMAL, REVERSE_ORDER), (_NEGATIVE, _SHUFFLED)
        plan.trials += [_strict(recipe, sizes, order) for recipe, order in at_edge]
    for recipe in (replace(each, other_weights=has_weights) for each in in_range(_GRADED)):
        plan.trials += [_strict(recipe, sizes, REVERSE_ORDER) for sizes in edges]
    plan.flush()
    plan.trials += [_strict(each, sizes, FORWARD_ORDER) for sizes in places.workloads for each in (_OWN, _NORMAL)]

    own_thresholds = [Recipe("normal", structure="thresholds", thresholds=constants)] * bool(constants)
    has_cheap_shapes = small != stated or bool(edges)
    for turn, recipe in enumerate(in_range(own_thresholds + _DEEP * has_cheap_shapes)):
        plan.add(recipe, _SHUFFLED + 2 + turn, deep=True)
    if has_cheap_shapes and has_weights:
        others = [replace(each, other_weights=True, seed=2) for each in in_range([_OWN, Recipe("normal", scale=24)])]
        plan.trials += [_strict(each, small, _SHUFFLED, deep=True) for each in others]
    for sizes in edges:
        recipes = in_range(_DEEP_AT_EDGES) + [_OTHER_WEIGHTS] * has_weights
        plan.trials += [_strict(each, sizes, FORWARD_ORDER + turn, deep=True) for turn, each in enumerate(recipes)]
    plan.flush()
    return plan.trials


def shortened(plan: Plan) -> Plan:
    """For a deep network, where each answer takes seconds at any size: a few inputs, all at the stated one."""
    has_weights = any(each.recipe.other_weights for each in plan.trials)
    further = [_NEEDLES, Recipe("normal", scale=24), replace(_GRADED[-1], other_weights=has_weights)]
    trials = [*plan.trials[:2], _strict(_NORMAL, plan.sizes, REVERSE_ORDER, required=True)]
    trials += [_strict(each, plan.sizes, NATURAL_ORDER) for each in further]
    return replace(plan, trials=trials, screens=plan.screens[:1])


def float_constants(task: Task) -> tuple[float, ...]:
    """The magnitudes of the first few numbers with a decimal point in its source: clamps, margins and slopes."""
    source = (task.reference and task.reference.source) or task.source
    nodes = [node for node in ast.walk(parse_python(source, task.name)) if isinstance(node, ast.Constant)]
    numbers = [node.value for node in nodes if isinstance(node.value, float) and math.isfinite(node.value)]
    return tuple(dict.fromkeys(numbers))[:_MOST_CONSTANTS]


def screening_trial(sizes: Sizes) -> Trial:
    return _strict(_OWN, sizes, FORWARD_ORDER)


def _strict(recipe: Recipe, sizes: Sizes, order: int, *, required: bool = False, deep: bool = False) -> Trial:
    return Trial(replace(recipe, sizes=sizes), Conditions(poison=True, order=order), required, deep=deep)


class _Planner:
    def __init__(self, stated: Sizes, small: Sizes) -> None:
        self._stated, self._small = stated, small
        self.trials: list[Trial] = []
        self.at_full_size: list[Trial] = []  # these wait until a round's cheap trials are done

    def add(self, recipe: Recipe, order: int, *, required: bool = False, deep: bool = False) -> None:
        if self._small != self._stated:
            self.at_full_size.append(
                replace(_strict(recipe, self._stated, order, deep=deep), small_trial=len(self.trials))
            )
        self.trials.append(_strict(recipe, self._small, order, required=required, deep=deep))

    def flush(self) -> None:
        self.trials += self.at_full_size
        self.at_full_size = []
