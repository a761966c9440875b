"""pass@k and fast_p. Every problem weighs the same, however many samples it has."""

import math
from collections.abc import Sequence

from msgspec import Struct

from kernelgauge.analysis.intervals import Interval, difference_interval, mean_interval, wilson
from kernelgauge.evaluation.store import Outcome
from kernelgauge.service.batch import FAST_P

_USUAL_KS = (*range(1, 11), 16, 20, 25, 32, 50, 64, 100, 128, 200, 256, 500, 512, 1000)


class Intervals(Struct):
    pass_at: dict[str, Interval]
    fast: dict[str, Interval | None]


class Rates(Struct):
    problems: int  # that they are averaged over, attempted or not
    samples: int
    passed: int
    pass_at: dict[str, float]  # by k, as far as every attempted problem has k samples
    fast: dict[str, float | None]  # by p; above 0, None where nothing was timed
    intervals: Intervals


class Difference(Struct):
    """One model's rate less another's, on the same problems."""

    difference: float
    interval: Interval
    ahead: int  # problems
    behind: int

    @property
    def is_clear(self) -> bool:
        return not self.interval[0] <= 0 <= self.interval[1]


def pass_at(k: int, samples: int, passed: int) -> float:
    """The chance that one or more of k samples pass, when they are drawn from these without replacement."""
    ways = math.comb(samples, k)
    return (ways - math.comb(samples - passed, k)) / ways if samples else 0.0


def of_problem(outcomes: Sequence[Outcome], ks: Sequence[int], *, timed: bool) -> Rates:
    """Its intervals say how far a rate might move with other samples."""
    count, passes = len(outcomes), [each.speedup or 0 for each in outcomes if each.passed]
    hits = {f"{p:g}": sum(not p or each > p for each in passes) if timed or not p else None for p in FAST_P}
    rates = {str(k): pass_at(k, count, len(passes)) for k in ks if k <= count or not count}
    low, high = wilson(len(passes), count) if count else (0.0, 1.0)
    intervals = Intervals(
        {k: (min(rate, 1 - (1 - low) ** int(k)), max(rate, 1 - (1 - high) ** int(k))) for k, rate in rates.items()},
        {p: None if each is None else wilson(each, count) if count else (0.0, 1.0) for p, each in hits.items()},
    )
    fast = {p: None if each is None else each / (count or 1) for p, each in hits.items()}
    return Rates(1, count, len(passes), rates, fast, intervals)


def averaged(problems: Sequence[Rates]) -> Rates:
    """Its intervals say how far a rate might move with other problems."""
    ks = [k for k in problems[0].pass_at if all(k in each.pass_at for each in problems)]
    pass_ats = {k: [each.pass_at[k] for each in problems] for k in ks}
    fasts = {
        p: [e.fast[p] or 0.0 for e in problems] if rate is not None else [] for p, rate in problems[0].fast.items()
    }
    return Rates(
        problems=len(problems),
        samples=sum(each.samples for each in problems),
        passed=sum(each.passed for each in problems),
        pass_at={k: _mean(each) for k, each in pass_ats.items()},
        fast={p: _mean(each) if each else None for p, each in fasts.items()},
        intervals=Intervals(
            {k: mean_interval(each) for k, each in pass_ats.items()},
            {p: mean_interval(each) if each else None for p, each in fasts.items()},
        ),
    )


def ks_for(sample_counts: Sequence[int]) -> list[int]:
    """The usual ones, and the greatest that every attempted problem allows."""
    attempted = [each for each in sample_counts if each] or [1]
    return sorted({min(attempted), *(k for k in _USUAL_KS if k <= max(attempted))})


def shown_ks(rows: Sequence[Rates], most: int) -> list[str]:
    """For a table, beside k = 1: the greatest that any row has, after the customary ones."""
    known = sorted({int(k) for each in rows for k in each.pass_at} - {1})
    chosen = [k for k in known[:-1] if k in (5, 10, 100)][: most - 1] + known[-1:]
    return list(map(str, chosen))


def paired(first: Sequence[float], second: Sequence[float]) -> Difference:
    """Problem by problem, so that how hard a problem is adds no doubt."""
    gaps = [a - b for a, b in zip(first, second, strict=True)]
    return Difference(_mean(gaps), difference_interval(gaps), sum(e > 0 for e in gaps), sum(e < 0 for e in gaps))


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)
