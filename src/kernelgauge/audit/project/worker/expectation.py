"""The original is the reference. A mutant may differ from it by what rounding does to the original, and no more."""

import math
import statistics
from dataclasses import dataclass

import torch
from torch import Tensor

from kernelgauge.audit.project.worker.observing import Snapshot
from kernelgauge.oracle.bounds import LEAST_BOUND_ULP, MARGIN
from kernelgauge.oracle.facts import INFINITE, Bound, Comparison, Distance
from kernelgauge.task.numbers import facts_of

# The noise is of inputs that are a whole step off, which is twice a rounding. So a half type needs little margin.
_NARROW_MARGIN, _LEAST_NARROW_ULP = 2, 6
_SAME = Comparison(0, 0, 0, Distance(0, 0, 0, 0), Distance(0, 0, 0, 0))
AS_THE_ORIGINAL = [_SAME, _SAME], [Bound(LEAST_BOUND_ULP), Bound(LEAST_BOUND_ULP)]


@dataclass
class _Watched:
    unit: float
    bound: float  # relative


@dataclass
class Differences:
    comparisons: list[Comparison]  # the worst of what the test compares, and the worst of all else
    bounds: list[Bound]
    any_bit: bool
    past_bound: str | None  # the name of what is furthest


def least_tolerances(snapshot: Snapshot, compared: list[int]) -> dict[int, float]:
    """By line, the least atol = rtol that its comparisons of floats would pass at."""
    found: dict[int, float] = {}
    for pair in (snapshot.pairs[place] for place in compared if place < len(snapshot.pairs)):
        if pair.left.is_floating_point():
            left, right = pair.left.double(), pair.right.double()
            needed = ((left - right).abs() / (1 + torch.minimum(left.abs(), right.abs()))).nan_to_num(0, INFINITE)
            found[pair.line] = max(found.get(pair.line, 0), float(needed.max()))
    return found


class Expectation:
    def __init__(self, original: Snapshot, noisy: Snapshot, working: torch.dtype, images: str, effort: float) -> None:
        """`noisy` is the original's too, with each kernel's inputs a step off. `working` is their narrowest type."""
        self.images, self.effort = images, effort
        self.compared = original.compared
        self._original = self._by_key(original)
        self._watched: dict[str, _Watched] = {}
        noise = {key: _error(self._original[key], each) for key, each in self._shared(noisy).items()}
        # An original that is this far from the test's reference is right by its authors' standard.
        own = {place: _error(original.pairs[place].left, original.pairs[place].right) for place in self.compared}
        usual = statistics.median(own.values() or [0])
        operands = {key: each for key, each in self._original.items() if key not in original.variables}
        for key in operands:
            self._watch(key, max(noise.get(key, math.inf), own[int(key[:-1])]), working)
        for key, tensor in original.variables.items():
            if not any(_is_same(tensor, each) for each in operands.values()):
                self._watch(key, max(noise.get(key, math.inf), usual), working)

    def differences(self, snapshot: Snapshot) -> Differences:
        found = self._shared(snapshot)
        differing = {key: each for key, each in found.items() if not _is_same(each, self._original[key])}
        worst: dict[bool, tuple[float, str, float]] = {}  # by whether it is compared: its share of its bound
        for key in sorted(differing.keys() & self._watched.keys()):
            error, bound = _error(self._original[key], differing[key]), self._watched[key].bound
            entry = error and (error / bound if bound else math.inf), key, error
            is_compared = not self.compared or (key[-1] in "<>" and not self._moves_together(key, found))
            worst[is_compared] = max(worst.get(is_compared, entry), entry)
        comparisons, bounds = list(AS_THE_ORIGINAL[0]), list(AS_THE_ORIGINAL[1])
        for is_compared, (_, key, error) in worst.items():
            watched, place = self._watched[key], 0 if is_compared else 1
            comparisons[place] = _comparison(self._original[key], found[key], error / watched.unit)
            bounds[place] = Bound(watched.bound / watched.unit)
        past = [worst[each][1] for each in (True, False) if each in worst and worst[each][0] > 1]
        return Differences(comparisons, bounds, bool(differing), _name(past[0], found, snapshot) if past else None)

    def _watch(self, key: str, noise: float, working: torch.dtype) -> None:
        dtype = self._original[key].dtype
        if not dtype.is_floating_point:
            if not noise:
                self._watched[key] = _Watched(1, 0)
        elif noise < math.inf:
            unit = max(facts_of(dtype).unit, facts_of(working).unit)
            is_narrow = unit > facts_of(torch.float32).unit
            margin, least = (_NARROW_MARGIN, _LEAST_NARROW_ULP) if is_narrow else (MARGIN, LEAST_BOUND_ULP)
            self._watched[key] = _Watched(unit, max(least * unit, margin * noise))

    def _moves_together(self, key: str, found: dict[str, Tensor]) -> bool:
        """With the other side of its comparison, as when a test compares two calls of one kernel."""
        other = key[:-1] + "<>".replace(key[-1], "")
        if other not in found:
            return False
        moved = found[other].double() - self._original[other].double()
        return _error(self._original[key].double(), found[key].double() - moved) <= self._watched[key].bound

    def _by_key(self, snapshot: Snapshot) -> dict[str, Tensor]:
        pairs = {place: snapshot.pairs[place] for place in self.compared if place < len(snapshot.pairs)}
        sides = {f"{place}<": each.left for place, each in pairs.items()}
        return sides | {f"{place}>": each.right for place, each in pairs.items()} | snapshot.variables

    def _shared(self, snapshot: Snapshot) -> dict[str, Tensor]:
        found, original = self._by_key(snapshot), self._original
        return {key: each for key, each in found.items() if key in original and each.shape == original[key].shape}


def _name(key: str, found: dict[str, Tensor], snapshot: Snapshot) -> str:
    """As the test has it."""
    for variable in (key, *snapshot.variables):
        if variable in snapshot.variables and _is_same(snapshot.variables[variable], found[key]):
            return variable.partition(" ")[2]
    return f"what line {snapshot.pairs[int(key[:-1])].line} compares"


def _is_same(a: Tensor, b: Tensor) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype) and torch.equal(a.view(torch.uint8), b.view(torch.uint8))


def _error(expected: Tensor, found: Tensor) -> float:
    """At the size of the expected element, or at their root mean square. An expected NaN allows anything."""
    if not expected.is_floating_point():
        return float(not torch.equal(expected.double(), found.double()))
    smallest, expected, found = facts_of(expected.dtype).smallest, expected.double(), found.double()
    finite = expected.nan_to_num(0, 0, 0)
    errors = (found - expected).abs() / finite.abs().clamp(max(float(finite.square().mean().sqrt()), smallest))
    return float(errors.nan_to_num(math.inf, math.inf).where((found != expected) & ~expected.isnan(), 0).max())


def _comparison(expected: Tensor, found: Tensor, error_ulp: float) -> Comparison:
    expected, found = expected.double(), found.double()
    gaps = (found - expected).abs().where((found != expected) & ~expected.isnan(), 0)
    forms = gaps, gaps / expected.abs(), gaps / (1 + found.abs()), gaps / (1 + expected.abs())
    distance = Distance(*(min(INFINITE, float(each.nan_to_num(INFINITE).where(gaps != 0, 0).max())) for each in forms))
    largest = INFINITE if error_ulp == math.inf else min(INFINITE / 2, float(found.nan_to_num(0, 0, 0).abs().max()))
    return Comparison(min(error_ulp, INFINITE), 0, largest, distance, distance)
