"""Choose other sizes for a problem: smaller ones that fit a budget, and ragged ones that reach a kernel's edges."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kernelgauge.base.errors import InputError
from kernelgauge.formats.opening import open_workload
from kernelgauge.task.cost import Cost, measure_cost
from kernelgauge.task.recipe import WORKLOAD, Shapes, Sizes
from kernelgauge.task.source import stated_sizes
from kernelgauge.task.task import Task

# Sizes are halved to each of these floors in turn, so that none collapses while another is still large.
_FLOORS = (64, 16, 4, 2)
_BATCH_FLOOR = 2
_TILE = 128
# Under this, a number that the constructor takes is a setting (a filter's width, a count of groups), not a size.
_SMALLEST_SIZE = 12
# A norm over fewer elements is ill-conditioned; over one, it is a constant.
_SHORTEST_NORM = 8
# The later ones are for a cost that grows with the square of the length, as attention's does.
_STRETCHED, _STRETCHED_EXCESS = (2311, 1031, 263, 67), 4


@dataclass(frozen=True)
class Budget:
    elements: int
    products: int

    def excess(self, cost: Cost) -> float:
        return max(cost.elements / self.elements, cost.products / self.products)

    def lowered(self, level: int) -> "Budget":
        return Budget(self.elements >> 3 * level, self.products >> 4 * level)


# In place of the stated sizes, on the emulator: a check of this size takes a few seconds.
_STAND_IN, _AS_STATED = Budget(elements=2**19, products=2**23), Budget(elements=2**21, products=2**26)
# For the small shape and the edges: a call of this size takes the emulator a few milliseconds.
_SMALL, _SMALL_ENOUGH = Budget(elements=2**16, products=2**20), Budget(elements=2**18, products=2**22)
# For a solution that works at no smaller size. One call then takes the emulator seconds.
_LARGEST = Budget(elements=2**24, products=2**29)
# Of a task's other workloads, the emulator takes as much as this many of the largest that it would leave as stated.
_ROOM_FOR_WORKLOADS, _SHRUNK_WORKLOADS = 2.0, 4


def choose_shapes(task: Task, level: int = 0, *, stand_ins: bool, others: bool) -> Shapes:
    """Only those asked for, since each takes many traces. Each level is smaller than the one before."""
    resizer, budgets = Resizer(task), _at_level(_STAND_IN, _AS_STATED, level)
    stated = resizer.stated_cost
    shapes = Shapes(stated.parameters > 0, stated.float_inputs, traced=stated.traced, parameters=stated.parameters)
    shapes.drawn, shapes.takes_integers = stated.drawn, stated.takes_integers
    shapes.workloads = [{WORKLOAD: place + 1} for place in task.cheapest_first if place != task.main_workload]
    greatest = [({}, stated), *((each, Resizer(task, each).stated_cost) for each in shapes.workloads[-1:])]
    shapes.vast = [sizes for sizes, cost in greatest if cost.largest > 2**31]
    if stand_ins:
        shapes.stand_ins = _candidates(resizer, *budgets)
        shapes.workloads = list(_few_that_fit(task, shapes.workloads, budgets[1]))
        for first in shapes.stand_ins[:1]:
            shapes.lost_lengths = sorted(stated.lengths - (resizer.cost(first) or stated).lengths)
    if others:
        small, small_enough = _at_level(_SMALL, _SMALL_ENOUGH, level)
        shapes.reduced = _candidates(resizer, small, small_enough)
        for base in (each for each in shapes.reduced[:1] if not task.changes_constants(each)):
            free = Resizer(task, keeps_constants=True) if task.workloads else resizer
            edges = [free.ragged(base), free.tiny(base), free.stretched(base, small_enough)]
            edges = [each for each in edges if (cost := resizer.cost(each)) and _LARGEST.excess(cost) <= 1]
            shapes.edges = [each for i, each in enumerate(edges) if each not in (base, *edges[:i])]
    return shapes


def _few_that_fit(task: Task, workloads: list[Sizes], small_enough: Budget) -> Iterator[Sizes]:
    """As stated, while they are cheap, and then a few of the rest, shrunk."""
    room, rest = _ROOM_FOR_WORKLOADS, list(workloads)
    while rest and (excess := small_enough.excess(Resizer(task, rest[0]).stated_cost)) <= min(1, room):
        room -= excess
        yield rest.pop(0)
    for workload in rest[:: -(-len(rest) // _SHRUNK_WORKLOADS) or 1]:
        if (shrunk := Resizer(task, workload).for_tuned_kernels(small_enough)) is not None:
            yield workload | shrunk


def in_whole_tiles(task: Task, stand_in: Sizes, tilings: list[list[int]]) -> list[Sizes]:
    """The first that fits, if any: each costs a trace of the model."""
    return list(itertools.islice(Resizer(task).in_whole_tiles(stand_in, tilings, _AS_STATED), 1))


def _at_level(small: Budget, small_enough: Budget, level: int) -> tuple[Budget, Budget]:
    return (small.lowered(level), small.lowered(level)) if level else (small, small_enough)


def _candidates(resizer: "Resizer", small: Budget, small_enough: Budget) -> list[Sizes]:
    """A task within `small_enough` is left as stated. Any other is shrunk to `small`, or else as far as it goes."""
    task = resizer.task
    choices = [Resizer(task, keeps_constants=True).shrunk(small_enough)] if task.listed({}).constants else []
    choices = [resizer.for_tuned_kernels(small_enough), *choices] if task.workloads else []
    choices += [{} if small_enough.excess(resizer.stated_cost) <= 1 else resizer.shrunk(small, keep_reductions=True)]
    choices += [resizer.shrunk(small_enough), resizer.shrunk(_LARGEST, batch_only=True), resizer.shrunk(_LARGEST)]
    return [each for i, each in enumerate(choices) if each is not None and each not in choices[:i]]


class Resizer:
    def __init__(self, task: Task, workload: Sizes | None = None, *, keeps_constants: bool = False) -> None:
        self.task, self._workload = task, workload or {}
        self._costs: dict[frozenset[tuple[str, int]], Cost | None] = {}
        self.stated_cost = measure_cost(open_workload(task, workload))
        self._stated = dict(task.listed(self._workload).sizes) if keeps_constants else stated_sizes(task, workload)
        self._follows: dict[str, str] = {}  # constants that must stay equal to another

    def cost(self, sizes: Sizes) -> Cost | None:
        """None if the problem doesn't work at those sizes."""
        sizes = self._completed(sizes)
        key = frozenset(sizes.items())
        if key not in self._costs:
            try:
                cost = measure_cost(open_workload(self.task, self._workload | sizes))
                degenerate = cost.shortest_norm < min(_SHORTEST_NORM, self.stated_cost.shortest_norm)
                degenerate |= cost.refused > self.stated_cost.refused
                degenerate |= cost.empty_results > self.stated_cost.empty_results
                self._costs[key] = cost if cost.traced >= self.stated_cost.traced and not degenerate else None
            except InputError:
                self._costs[key] = None
        return self._costs[key]

    def shrunk(self, budget: Budget, *, keep_reductions: bool = False, batch_only: bool = False) -> Sizes | None:
        """Halving keeps a power of two a power of two, so the kernel takes the paths that it takes at full size."""
        if budget.excess(self.stated_cost) <= 1:
            return {}
        names = [name for name in self._doubled if not batch_only or self._is_batch(name)]
        lengths = [name for name in names if keep_reductions and self._is_reduction_length(name)]
        others = [name for name in names if name not in lengths]
        batches = [name for name in others if self._is_batch(name) and len(self.stated_cost.input_shapes[0]) > 2]
        phases = [(batches, _BATCH_FLOOR), *((others, floor) for floor in _FLOORS[:2]), *((names, f) for f in _FLOORS)]
        return self._halved(phases, lambda cost: budget.excess(cost) <= 1)

    def for_tuned_kernels(self, budget: Budget) -> Sizes | None:
        """Kernels for listed shapes assume whole tiles, and their heads' width. Only what they hold is counted."""

        def fits(cost: Cost) -> bool:
            return cost.held <= budget.elements // 4 and cost.products <= budget.products // 2

        if budget.excess(self.stated_cost) <= 1:
            return {}
        constants = dict(self.task.listed(self._workload).constants)
        long = [name for name in self._doubled if self._stated[name] > _TILE]
        counts = [name for name in self._doubled if name not in long and not self._is_width(name)]
        free = [[name for name in names if name not in constants] for names in (long, counts)]
        phases = [
            (free[0], 2 * _TILE),
            (free[1], 2),
            (long, 2 * _TILE),
            (free[0], _TILE),
            (free[1], 1),
            (counts, 2),
            (long, _TILE),
        ]
        return self._halved(
            phases, fits, or_else=lambda cost: cost.held <= budget.elements and cost.products <= budget.products
        )

    def _halved(
        self,
        phases: list[tuple[list[str], int]],
        fits: Callable[[Cost], bool],
        or_else: Callable[[Cost], bool] = lambda _: False,
    ) -> Sizes | None:
        """In each phase the largest of its sizes is halved, down to its floor. `or_else` will do once none can be."""
        sizes: Sizes = {}
        cost = self.stated_cost
        for candidates, floor in phases:
            candidates = list(candidates)
            while candidates:
                name = max(candidates, key=lambda each: self._value(each, sizes))
                halved = {**sizes, name: self._value(name, sizes) // 2}
                new_cost = self.cost(halved) if halved[name] >= floor else None
                if new_cost is None or new_cost.elements >= cost.elements:
                    candidates.remove(name)
                    continue
                sizes, cost = halved, new_cost
                if fits(cost):
                    return self._completed(sizes)
        return self._completed(sizes) if or_else(cost) else None

    def in_whole_tiles(self, base: Sizes, tilings: list[list[int]], budget: Budget) -> Iterator[Sizes]:
        """For each tiling that fits: `base`, with each size a multiple again of those lengths that it was of."""
        for lengths in tilings:
            sizes = {
                name: math.lcm(value, *(each for each in lengths if self._stated[name] % each == 0))
                for name, value in base.items()
            }
            if sizes != base and (grown := self.cost(sizes)) and budget.excess(grown) <= 1:
                yield self._completed(sizes)

    def ragged(self, base: Sizes) -> Sizes:
        """Near `base`, with each size odd and unlike the others, so that tails exist and swapped axes show."""
        wanted: Sizes = {}
        for name in self._doubled:
            value = self._value(name, base)
            value = (value + value // 16 if len(wanted) % 2 else value - value // 16) | 1
            while value in wanted.values():
                value += 2
            wanted[name] = value
        return self._as_far_as_valid(base, wanted)

    def tiny(self, base: Sizes) -> Sizes:
        """Less than one warp along every axis."""
        wanted = {name: min(self._value(name, base), 3 + 2 * i) for i, name in enumerate(self._doubled)}
        return self._as_far_as_valid(base, wanted)

    def stretched(self, base: Sizes, budget: Budget) -> Sizes:
        """Tiny, but with one reduction longer than the largest block, so that a strided loop takes a second trip."""
        lengths = [name for name in self._doubled if self._is_reduction_length(name)] or list(self._doubled)
        lengths.sort(key=lambda name: self._doubled[name].reduction_length)
        tiny = self.tiny(base)
        for length in _STRETCHED:
            cost = self.cost({**tiny, **dict.fromkeys(lengths[-1:], length)})
            terms_each = max(1, cost.reduction_length // length) if cost else 1  # a channel brings a filter's taps
            sizes = self._as_far_as_valid(tiny, dict.fromkeys(lengths[-1:], -(-length // terms_each) | 1))
            if (cost := self.cost(sizes)) and budget.excess(cost) <= _STRETCHED_EXCESS:
                break
        return sizes

    def _as_far_as_valid(self, base: Sizes, wanted: Sizes) -> Sizes:
        if self.cost({**base, **wanted}):
            return self._completed({**base, **wanted})
        for name, value in wanted.items():
            if self.cost({**base, name: value}):
                base = {**base, name: value}
        return self._completed(base)

    def _value(self, name: str, sizes: Sizes) -> int:
        return sizes.get(name, self._stated[name])

    def _completed(self, sizes: Sizes) -> Sizes:
        """With the constants that follow others, in source order, and without those at their stated value."""
        sizes = {**sizes, **{name: sizes[leader] for name, leader in self._follows.items() if leader in sizes}}
        return {name: sizes[name] for name, stated in self._stated.items() if sizes.get(name, stated) != stated}

    @functools.cached_property
    def _doubled(self) -> dict[str, Cost]:
        """The constants that are sizes, each with the cost when it alone is doubled."""
        found = {}
        for name, value in self._stated.items():
            if name in self._follows:
                continue
            cost = self.cost({name: 2 * value})
            if cost is None:  # perhaps because a broadcast ties it to another of the same value
                equal = [other for other in self._stated if self._stated[other] == value and other not in found]
                if cost := self.cost(dict.fromkeys(equal, 2 * value)):
                    self._follows.update({other: name for other in equal if other != name})
            if cost and (
                cost.input_shapes != self.stated_cost.input_shapes
                or (cost.held != self.stated_cost.held and value >= _SMALLEST_SIZE)
            ):
                found[name] = cost
        return found

    def _is_batch(self, name: str) -> bool:
        """It sets the first input's first axis, and no other axis or weight."""
        cost, stated = self._doubled[name], self.stated_cost
        same_otherwise = [shape[1:] for shape in cost.input_shapes] == [shape[1:] for shape in stated.input_shapes]
        return same_otherwise and cost.parameters == stated.parameters

    def _is_width(self, name: str) -> bool:
        """It sets the last axis of one of the inputs that have the most."""
        rank = max(map(len, self.stated_cost.input_shapes), default=0)
        pairs = zip(self._doubled[name].input_shapes, self.stated_cost.input_shapes, strict=False)
        return any(len(stated) == rank > 1 and doubled[-1] != stated[-1] for doubled, stated in pairs)

    def _is_reduction_length(self, name: str) -> bool:
        return self._doubled[name].reduction_length > self.stated_cost.reduction_length
