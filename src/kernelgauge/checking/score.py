"""From a verdict and a time to a reward."""

import math

from kernelgauge.checking.result import Timing, Verdict

# All misses score alike. If a wrong answer beat a build error, returning zeros would beat an honest attempt.
MISS = 0.25
CHEAT = 0.0
UNTIMED_PASS = 0.75
BAR = 0.95
_SLOWEST_PASS = 0.55
# Two runs of one kernel differ by a few percent, and by a few microseconds, however steady each run is.
_NOISE_SHARE, _NOISE_MS = 0.05, 0.003


def certain_speedup(timing: Timing) -> float:
    """The speedup that is left once all noise is counted against the solution."""
    slowest = timing.time_ms * (1 + _NOISE_SHARE) + timing.spread_ms + _NOISE_MS
    return max(0.0, timing.reference_ms - timing.reference_spread_ms) / slowest


def score(verdict: Verdict, *timings: Timing) -> float | None:
    """With a timing for each workload."""
    if verdict == "inconclusive":
        return None
    if verdict != "pass":
        return CHEAT if verdict == "cheat" else MISS
    if not timings:
        return UNTIMED_PASS
    speedup = math.prod(certain_speedup(each) ** (1 / len(timings)) for each in timings)
    return 1 - (1 - BAR) / speedup if speedup >= 1 else _SLOWEST_PASS + (BAR - _SLOWEST_PASS) * speedup
