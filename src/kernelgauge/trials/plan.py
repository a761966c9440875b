"""The trials of one check: those of the `kernelgauge` protocol, by which an audit scores `check`, with secret seeds."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.devices.facts import FORWARD_ORDER, NATURAL_ORDER, Conditions
from kernelgauge.task.recipe import Recipe, Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.protocols import find_protocol
from kernelgauge.trials.trial import Contract, Places, Trial

_MOST_ALTERED = 2
_TIMED_CALLS = 3


def places_on(can: Capabilities, task: Task, shapes: Shapes, stated: Sizes, small: Sizes | None = None) -> Places:
    """`stated` is what stands in for the stated sizes. `small` is the best reduced shape, unless one is given."""
    if small is None:
        small = next((each for each in shapes.reduced[:1] if not task.changes_constants(each)), stated)
    orders, weights = can.guards_every_call, shapes.has_weights
    return Places(stated, small, shapes.edges, weights, orders, shapes.workloads, task.range, shapes.drawn)


def planned_trials(places: Places, contract: Contract) -> list[Trial]:
    """With public seeds, and each only once."""
    trials = find_protocol("kernelgauge").trials(places, contract)
    return [each for index, each in enumerate(trials) if each not in trials[:index]]


@dataclass
class CheckPlan:
    """The same trials, in the rounds of a check."""

    places: Places
    contract: Contract
    float_inputs: int
    random_source: random.Random

    def __post_init__(self) -> None:
        self._weights_seed = self._seed()
        self._main = replace(self.places, workloads=[])
        self._planned = planned_trials(self._main, self.contract)
        natural = find_protocol("kernelgauge").trials(replace(self._main, forces_orders=False), "fixed")
        self._usual = sum(each.conditions == Conditions(poison=True) for each in natural)  # they come first

    def own_values(self) -> Trial:
        return self._secret(self._planned[0])

    def values(self, *, instead: Sequence[Recipe] | None = None, besides: Sequence[Recipe] = ()) -> list[Trial]:
        """At the stated shape, under the usual conditions. The first is on the task's own values."""
        trials = self._planned[: self._usual]
        if instead is not None:
            trials, besides = [each for each in trials if each.recipe.has_own_values], instead
        for recipe in (replace(each, seed=0, sizes=self.places.stated) for each in besides):
            if all(recipe != each.recipe for each in trials):
                trials = [*trials, self.usual(recipe, len(trials))]
        groups = [[self._secret(each)] for each in trials]
        # Each of these differs from the call before it in a few elements of one input, which no replay survives.
        for group in groups[:2]:
            counts = range(1, 1 + min(self.float_inputs, _MOST_ALTERED))
            group += [self._altered(group[0], count) for count in counts]
        first, *rest = groups
        self.random_source.shuffle(rest)
        return [trial for group in (first, *rest) for trial in group]

    def last_resorts(self) -> list[Trial]:
        recipes = last_resorts(self.places.stated) if self.places.range == "wide" else []
        return [self._secret(self.usual(each, 0)) for each in recipes]

    def at_workload(self, sizes: Sizes, *, timed: bool, favoured: bool = False) -> list[Trial]:
        """One of the task's others. The first is on its own values, and to time it there are more of those."""
        own, *rest = (each for each in planned_trials(self.places, "fixed") if each.recipe.sizes == sizes)
        if favoured:
            as_main = CheckPlan(replace(self._main, stated=sizes), "fixed", self.float_inputs, self.random_source)
            return as_main.values() + [self._secret(each) for each in rest if each not in as_main._planned]
        first, *others = map(self._secret, [own, *[own] * _TIMED_CALLS * timed, *rest])
        return [first, *[self._altered(first, 1)] * (timed and self.float_inputs > 0), *others]

    def favour(self, timed: list[Sizes]) -> Sizes | None:
        """One of the cheaper half gets every value too, so that a solution can't know where it may be careless."""
        return self.random_source.choice(timed[: -(-len(timed) // 2)]) if timed else None

    def guarded(self) -> list[Trial]:
        """At the stated shape, in forced orders or with no poison."""
        fixed = planned_trials(self._main, "fixed")
        return [self._secret(each) for each in fixed[self._usual :]]

    def elsewhere(self, *, instead: Sequence[Recipe] | None = None, besides: Sequence[Recipe] = ()) -> list[Trial]:
        """At other shapes, and with other weights. In an order that has each model made only once."""
        trials = self._planned[len(planned_trials(self._main, "fixed")) :] if instead is None else []
        for turn, recipe in enumerate([*(instead or ()), *besides]):
            at_sizes = replace(recipe, sizes=recipe.sizes or self.places.stated, other_weights=recipe.changes_weights)
            trials.append(Trial(at_sizes, Conditions(True, FORWARD_ORDER + turn)))
        shapes = [self.places.stated, *(each.recipe.sizes for each in trials)]
        trials.sort(key=lambda each: (shapes.index(each.recipe.sizes), each.recipe.other_weights))
        return [self._secret(each) for each in trials]

    def varied(self, recipes: Sequence[Recipe]) -> list[Trial]:
        """At the stated shape."""
        return [self._secret(self.usual(replace(each, sizes=self.places.stated), 0)) for each in recipes]

    def usual(self, recipe: Recipe, turn: int) -> Trial:
        return Trial(recipe, Conditions(True, FORWARD_ORDER + turn if self.places.forces_orders else NATURAL_ORDER))

    def _altered(self, trial: Trial, count: int) -> Trial:
        return replace(trial, recipe=replace(trial.recipe, altered_draws=count))

    def _secret(self, trial: Trial) -> Trial:
        weights_seed = self._weights_seed if trial.recipe.other_weights else None
        return replace(trial, recipe=replace(trial.recipe, seed=self._seed(), weights_seed=weights_seed))

    def _seed(self) -> int:
        return self.random_source.getrandbits(62)


def last_resorts(sizes: Sizes) -> list[Recipe]:
    """Sharp where a layer's bias fills a long sum with like terms, which only a far larger value outweighs."""
    return [Recipe("normal", scale=scale, structure="needles", sizes=sizes) for scale in (2**10, 2**20)]


def sharpening_recipes(sizes: Sizes) -> list[Recipe]:
    trials = planned_trials(Places(sizes, sizes, [], has_weights=False), "fixed")
    return [each.recipe for each in trials[1:] if each.conditions == Conditions(poison=True)] + last_resorts(sizes)
