"""Where the marks of the plots go, in percent. So a plot fits any width, and its text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kernelgauge.analysis.blind_band import BlindBand
from kernelgauge.analysis.cover import Cover
from kernelgauge.analysis.tallies import Tally

_MOST_TICKS = 6
_INSET = 5  # keeps the first and last marks off the frame


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[float]
    logarithmic: bool = False

    def at(self, value: float) -> float:
        low, high, value = (math.log10(e) if self.logarithmic else e for e in (self.low, self.high, value))
        return round(_INSET + (100 - 2 * _INSET) * ((value - low) / (high - low) if high > low else 0.5), 2)

    def down(self, value: float) -> float:
        """From the top, as SVG counts."""
        return round(100 - self.at(value), 2)


def bar_end(tallies: Iterable[Tally]) -> float:
    """The miss rate that fills a bar: a round one that holds every interval."""
    highest = max((each.interval[1] for each in tallies if each.interval), default=1)
    return next((each for each in (0.05, 0.1, 0.25, 0.5) if highest <= each), 1)


def budget_axes(cover: Cover, mark: float) -> tuple[Axis, Axis]:
    shares = [share for e in cover.budgets for share in (e.detected, e.detected_held_out) if share is not None]
    lowest = min(0.99, mark, *shares)
    step = next(each for each in (0.01, 0.02, 0.05, 0.1, 0.2) if 1 - lowest <= each * (_MOST_TICKS - 1))
    ticks = [round(1 - step * count, 2) for count in range(math.ceil(round((1 - lowest) / step, 6)) + 1)]
    inputs = [each.inputs for each in cover.budgets]
    return Axis(inputs[0], inputs[-1], inputs), Axis(ticks[-1], 1, ticks)


def band_axes(bands: Sequence[BlindBand]) -> tuple[Axis, Axis]:
    """The band's always reaches past 100%, where zeros pass. Unbounded ones get a step of their own above the rest."""
    across = _decades([each.reduction_length or 1 for each in bands])
    up = _decades([1, 10, *(each.band for each in bands if each.band)])
    if any(each.band is None for each in bands):
        up = replace(up, high=up.high * (up.high / up.low) ** (1 / _MOST_TICKS))
    return across, up


def _decades(values: Sequence[float]) -> Axis:
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    step = math.ceil((high - low + 1) / _MOST_TICKS)
    return Axis(10.0**low, 10.0**high, [10.0**each for each in range(low, high + 1) if each % step == 0], True)
