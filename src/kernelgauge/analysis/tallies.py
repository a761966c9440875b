"""Count a protocol's outcomes over any slice of a run's faults."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
from msgspec import Struct

from kernelgauge.analysis.faults import DEPTHS, Fault
from kernelgauge.analysis.idioms import IDIOMS, idiom_of
from kernelgauge.analysis.intervals import Interval, Resampler, miss_interval, wilson
from kernelgauge.analysis.outcomes import Outcome
from kernelgauge.analysis.witness import Pool
from kernelgauge.mutate.catalogue import FAMILIES
from kernelgauge.trials.trial import CONTRACTS, DEFINITIONS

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


class Traits(Struct, gc=False):
    """All that a fault is sliced by."""

    family: str
    rule: str
    origin: str
    depth: str | None
    is_pair: bool
    pools: tuple[Pool, ...]


def traits_of(fault: Fault) -> Traits:
    mutation = fault.mutant.mutation
    return Traits(mutation.family, mutation.rule, fault.origin, fault.depth, fault.is_pair, tuple(fault.pools))


class Tallier:
    """Masks, and outcomes as `coded` gives them, are arrays with an entry for each fault, in order."""

    def __init__(self, faults: dict[str, list[Traits]]) -> None:
        """By problem."""
        every = [each for found in faults.values() for each in found]
        self._problems = Labels([name for name, found in faults.items() for _ in found], list(faults))
        self._origins = Labels([each.origin for each in every])
        self._resampler = Resampler(len(faults))
        self.families = Labels([each.family for each in every], FAMILIES)
        self.rules = Labels([each.rule for each in every])
        self.idioms = Labels([idiom_of(each.rule) for each in every], IDIOMS)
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
        spans = [(low[0], high[1]) if low and high else None for low, high in zip(least, most, strict=True)]
        return list(map(Tally, *counts.sum(axis=2).tolist(), spans))

    @staticmethod
    def _counts(places: numpy.ndarray, length: int, mask: numpy.ndarray, outcomes: numpy.ndarray) -> numpy.ndarray:
        """Rows of witnessed, missed and undecided."""
        masks = mask, mask & (outcomes == _CODES["missed"]), mask & (outcomes == _CODES["undecided"])
        return numpy.array([numpy.bincount(places[each], minlength=length) for each in masks])


def coded(outcomes: Sequence[Outcome]) -> bytes:
    return bytes(map(_CODES.__getitem__, outcomes))


def _spanning(
    interval: Callable[[Any, Any], Interval | None], missed: Any, undecided: Any, witnessed: Any
) -> Interval | None:
    """From none of the undecided being missed, to all of them."""
    least = interval(missed, witnessed)
    most = interval(missed + undecided, witnessed) if numpy.any(undecided) else least
    return (least[0], most[1]) if least and most else None
