"""Choose the few sets that cover most elements. A set is an integer's bits; the choice starts from an anchor."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence

_TIME_LIMIT_S = 5.0  # for one problem at one budget; real ones take milliseconds
_MOST_BRANCHES = 200  # of the search that spares the solver: together they cost a tenth of one call to it


def covered(sets: Sequence[int], chosen: Iterable[int]) -> int:
    return functools.reduce(operator.or_, (sets[index] for index in chosen), 0)


def greedy(sets: Sequence[int], anchors: Sequence[int], budget: int) -> list[int]:
    """The best anchor, and then whichever adds most, until none adds anything. Ties go to the earliest."""
    chosen = [max(anchors, key=lambda index: sets[index].bit_count())]
    while len(chosen) < budget:
        left = ~covered(sets, chosen)
        gains = [(each & left).bit_count() for each in sets]
        if not max(gains):
            break
        chosen.append(gains.index(max(gains)))
    return chosen


def exact(sets: Sequence[int], anchors: Sequence[int], budget: int) -> tuple[list[int], bool]:
    """The best choice that holds an anchor, and whether it was proved best within the time limit."""
    best, proved = greedy(sets, anchors, budget), True
    reachable = covered(sets, range(len(sets)))
    for anchor in anchors:
        if covered(sets, best) == reachable:
            break
        chosen = greedy(sets, [anchor], budget)
        left = [each & ~sets[anchor] for each in sets]
        to_beat = max(covered(sets, each).bit_count() for each in (best, chosen))
        if to_beat < reachable.bit_count() and _may_beat(left, budget - 1, to_beat - sets[anchor].bit_count()):
            added, optimal = _solve(left, budget - 1)
            proved &= optimal
            chosen = max(chosen, [anchor, *added], key=lambda each: covered(sets, each).bit_count())
        best = max(best, chosen, key=lambda each: covered(sets, each).bit_count())
    return best, proved


def _may_beat(sets: Sequence[int], budget: int, count: int) -> bool:
    """False if no choice covers more than `count`, as is usual of greedy's. True also where it gives up."""
    branches = [(sets, budget, count)]
    for _ in range(_MOST_BRANCHES):
        if not branches:
            return False
        sets, budget, count = branches.pop()
        if count < 0:
            break
        largest = sorted(filter(None, set(sets)), key=int.bit_count, reverse=True)
        sizes = [each.bit_count() for each in largest]
        for first, taken in enumerate(largest):
            if sum(sizes[first : first + budget]) <= count:  # even with no overlap
                break
            branches.append(([each & ~taken for each in largest[first + 1 :]], budget - 1, count - sizes[first]))
    return True


def _solve(sets: Sequence[int], budget: int) -> tuple[list[int], bool]:
    """As a mixed-integer programme: a variable for each set, and one for each kind of element."""
    import numpy
    from scipy.optimize import Bounds, LinearConstraint, milp  # type: ignore[import-untyped,unused-ignore]

    useful: list[int] = []  # no set inside another is ever needed
    for index in sorted(range(len(sets)), key=lambda each: -sets[each].bit_count()):
        if sets[index] and all(sets[index] & ~sets[other] for other in useful):
            useful.append(index)
    union = covered(sets, useful)
    elements = (bit for bit in range(union.bit_length()) if union >> bit & 1)
    kinds = Counter(tuple(sets[index] >> bit & 1 for index in useful) for bit in elements)
    # An element counts only up to the number of chosen sets that hold it.
    held = LinearConstraint(numpy.hstack([-numpy.array(list(kinds)), numpy.eye(len(kinds))]), ub=0)
    is_set = numpy.array([1] * len(useful) + [0] * len(kinds))
    result = milp(
        [0] * len(useful) + [-count for count in kinds.values()],
        constraints=[held, LinearConstraint(is_set, ub=budget)],
        integrality=is_set,
        bounds=Bounds(0, 1),
        options={"time_limit": _TIME_LIMIT_S, "mip_rel_gap": 0},
    )
    found = [] if result.x is None else result.x[: len(useful)]
    return [index for index, value in zip(useful, found, strict=False) if value > 0.5], result.status == 0
