"""95% intervals for rates. Mutants of one group are alike, so groups are what is resampled.

With few groups that understates the doubt (with one, it shows none), so Wilson's interval is the least.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy

Interval = tuple[float, float]

_RESAMPLES = 2000
_Z = 1.959964


def miss_interval(missed: Sequence[int], witnessed: Sequence[int]) -> Interval | None:
    """Counts are by group. Equal groups are drawn together, so that thousands cost no more than dozens."""
    kinds = Counter(pair for pair in zip(missed, witnessed, strict=True) if pair[1])
    if not kinds:
        return None
    pairs, groups = sorted(kinds), kinds.total()
    drawn = numpy.random.default_rng(0).multinomial(groups, [kinds[each] / groups for each in pairs], _RESAMPLES)
    totals = drawn @ numpy.array(pairs)
    return _interval(totals[:, 0], totals[:, 1], sum(missed), sum(witnessed))


class Resampler:
    """One set of resamples of a run's problems, for the intervals of many slices of it."""

    def __init__(self, problems: int) -> None:
        shares = numpy.full(problems or 1, 1 / (problems or 1))
        drawn = numpy.random.default_rng(0).multinomial(problems, shares, _RESAMPLES)
        self._drawn = drawn.T.astype(numpy.float32, order="C")

    def intervals(self, missed: numpy.ndarray, witnessed: numpy.ndarray) -> list[Interval | None]:
        """Counts are by slice, and then by problem. One product resamples them all."""
        if not witnessed.any():
            return [None] * len(witnessed)
        hits, totals = numpy.split(numpy.vstack([missed, witnessed]).astype(numpy.float32) @ self._drawn, 2)
        rows = zip(hits, totals, missed.sum(axis=1).tolist(), witnessed.sum(axis=1).tolist(), strict=True)
        return [_interval(hit[of > 0], of[of > 0], some, every) if every else None for hit, of, some, every in rows]


def wilson(hits: int, count: int) -> Interval:
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return (max(0.0, centre - half) if hits else 0.0), (min(1.0, centre + half) if hits < count else 1.0)


def mean_interval(shares: Sequence[float]) -> Interval:
    """For a mean over problems of shares from 0 to 1. Where each is 0 or 1, it is Agresti and Coull's interval."""
    return _with_extremes(shares, (0.0, 1.0), 2)


def difference_interval(gaps: Sequence[float]) -> Interval:
    """For a mean of paired differences of such shares. Where each is -1, 0 or 1, it is Bonett and Price's."""
    return _with_extremes(gaps, (-1.0, 1.0), 1)


def _with_extremes(values: Sequence[float], ends: Interval, copies: int) -> Interval:
    """The normal interval, after adding values at both ends: a few that agree must not look certain."""
    padded = [*values, *ends * copies]
    centre = math.fsum(padded) / len(padded)
    half = _Z * math.sqrt(math.fsum((each - centre) ** 2 for each in padded)) / len(padded)
    return max(ends[0], centre - half), min(ends[1], centre + half)


def _interval(missed: numpy.ndarray, witnessed: numpy.ndarray, all_missed: int, all_witnessed: int) -> Interval:
    rates = numpy.sort(numpy.divide(missed, witnessed, dtype=float))
    tail = len(rates) // 40
    low, high = wilson(all_missed, all_witnessed)
    return min(float(rates[tail]), low), max(float(rates[-1 - tail]), high)
