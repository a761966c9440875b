"""Count a protocol's outcomes over any slice of a run's faults."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
from msgspec import Struct

from kernelgauge.analysis.faults import DEPTHS, Faults
from kernelgauge.analysis.idioms import IDIOMS, idiom_of
from kernelgauge.analysis.intervals import Interval, Resampler, miss_interval, wilson
from kernelgauge.analysis.outcomes import Outcome
from kernelgauge.analysis.witness import CONTRACTS, DEFINITIONS
from kernelgauge.mutate.catalogue import FAMILIES

_CODES = {"caught": 0, "missed": 1, "undecided": 2}


class Tally(Struct):
    witnessed: int = 0
    missed: int = 0
    undecided: int = 0
    interval: Interval | None = None


class Labels:
    """A label for each fault, as its place among the names."""

    def __init__(self, labels: Sequence[str | None], names: Sequence[str] | None = None) -> None:
        self.names = list(sorted(set(filter(None, labels))) if names is None else names)
        places: dict[str | None, int] = {name: place for place, name in enumerate(self.names)}
        self.places = numpy.array([places.get(each, len(places)) for each in labels], dtype=int)


class Tallier:
    """Masks and `coded` outcomes are arrays with an entry for each fault, in order."""

    def __init__(self, faults: Faults) -> None:
        every = [each for _, found in faults for each in found]
        names = [matrix.name for matrix, _ in faults]
        self._problems = Labels([name for name, (_, found) in zip(names, faults, strict=True) for _ in found], names)
        self._origins = Labels([each.origin for each in every])
        self._resampler = Resampler(len(faults))
        self.families = Labels([each.mutant.mutation.family for each in every], FAMILIES)
        self.rules = Labels([each.mutant.mutation.rule for each in every])
        self.idioms = Labels([idiom_of(each.mutant.mutation.rule) for each in every], IDIOMS)
        self.depths = Labels([each.depth for each in every], DEPTHS)
        self.pairs = numpy.array([each.is_pair for each in every], dtype=bool)
        pools = [(definition, contract) for definition in DEFINITIONS for contract in CONTRACTS]
        self.pools = {pool: numpy.array([pool in each.pools for each in every], dtype=bool) for pool in pools}

    def whole(self, mask: numpy.ndarray, outcomes: numpy.ndarray) -> Tally:
        counts = self._counts(self._problems.places, len(self._problems.names), mask, outcomes)
        return self._resampled(counts[:, None])[0]

    def by(self, labels: Labels, mask: numpy.ndarray, outcomes: numpy.ndarray) -> dict[str, Tally]:
        problems, slices = len(self._problems.names), len(labels.names) + 1
        counts = self._counts(labels.places * problems + self._problems.places, slices * problems, mask, outcomes)
        return dict(zip(labels.names, self._resampled(counts.reshape(3, slices, problems)[:, :-1]), strict=True))

    def by_problem(self, mask: numpy.ndarray, outcomes: numpy.ndarray) -> dict[str, Tally]:
        counts = self._counts(self._problems.places, len(self._problems.names), mask, outcomes).T.tolist()
        return {
            name: Tally(
                witnessed, missed, undecided, _spanning(wilson, missed, undecided, witnessed) if witnessed else None
            )
            for name, (witnessed, missed, undecided) in zip(self._problems.names, counts, strict=True)
        }

    def grouped_interval(self, mask: numpy.ndarray, outcomes: numpy.ndarray) -> Interval | None:
        witnessed, missed, undecided = self._counts(self._origins.places, len(self._origins.names), mask, outcomes)
        return _spanning(
            lambda hits, counts: miss_interval(hits.tolist(), counts.tolist()), missed, undecided, witnessed
        )

    def _resampled(self, counts: numpy.ndarray) -> list[Tally]:
        """Each of the three counts is by slice, and then by problem."""
        witnessed, missed, undecided = counts
        least = self._resampler.intervals(missed, witnessed)
        most = self._resampler.intervals(missed + undecided, witnessed) if undecided.any() else least
        rows = zip(counts.sum(axis=2).T.tolist(), least, most, strict=True)
        return [Tally(*sums, interval=low and high and (low[0], high[1])) for sums, low, high in rows]

    @staticmethod
    def _counts(places: numpy.ndarray, length: int, mask: numpy.ndarray, outcomes: numpy.ndarray) -> numpy.ndarray:
        """Rows of witnessed, missed and undecided."""
        masks = mask, mask & (outcomes == _CODES["missed"]), mask & (outcomes == _CODES["undecided"])
        return numpy.array([numpy.bincount(places[each], minlength=length) for each in masks])


def coded(outcomes: Sequence[Outcome]) -> numpy.ndarray:
    return numpy.array([_CODES[each] for each in outcomes], dtype=numpy.int8)


def _spanning(
    interval: Callable[[Any, Any], Interval | None], missed: Any, undecided: Any, witnessed: Any
) -> Interval | None:
    """From none of the undecided being missed, to all of them."""
    least = interval(missed, witnessed)
    most = interval(missed + undecided, witnessed) if numpy.any(undecided) else least
    return (least[0], most[1]) if least and most else None
