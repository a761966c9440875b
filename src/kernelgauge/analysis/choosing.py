"""Choose the few sets that cover most elements. A set is an integer's bits; the choice starts from an anchor."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence

_TIME_LIMIT_S = 5.0  # for one problem at one budget; real ones take milliseconds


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
        # No choice beats the largest sets with no overlap. With one to choose, that is greedy's.
        most = sets[anchor].bit_count() + sum(sorted((each.bit_count() for each in left), reverse=True)[: budget - 1])
        if min(most, reachable.bit_count()) > max(covered(sets, each).bit_count() for each in (best, chosen)):
            added, optimal = _solve(left, budget - 1)
            proved &= optimal
            chosen = max(chosen, [anchor, *added], key=lambda each: covered(sets, each).bit_count())
        best = max(best, chosen, key=lambda each: covered(sets, each).bit_count())
    return best, proved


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
