"""A 95% interval for a miss rate."""

import math

_RESAMPLES = 2000
_Z = 1.959964


def miss_interval(missed: list[int], witnessed: list[int]) -> tuple[float, float] | None:
    """Counts are by problem. Mutants of one problem are alike, so problems are what is resampled.

    With few problems that understates the doubt (with one, it shows none), so Wilson's interval is the least.
    """
    import numpy

    counts = numpy.array([pair for pair in zip(missed, witnessed, strict=True) if pair[1]])
    if not len(counts):
        return None
    totals = counts[numpy.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))].sum(axis=1)
    low, high = numpy.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    wilson_low, wilson_high = wilson(sum(missed), sum(witnessed))
    return min(float(low), wilson_low), max(float(high), wilson_high)


def wilson(hits: int, count: int) -> tuple[float, float]:
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)
