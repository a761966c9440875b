"""One protocol against variations of itself, or against another."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from kernelgauge.analysis.faults import Faults, judge
from kernelgauge.trials.protocols import Protocol
from kernelgauge.trials.trial import Contract

SWEPT = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)


class SweepPoint(Struct):
    tolerance: float
    missed: int
    undecided: int
    false_rejects: int
    inputs_tried: int


class Gain(Struct):
    """Faults caught beyond the base's, of those decided all four ways. total = inputs + tolerance - overlap."""

    base: str
    decided: int
    undecided: int
    caught_by_base: int
    total: int
    inputs: int  # its inputs, with the base's comparison
    tolerance: int  # its comparison, on the base's inputs
    overlap: int  # positive where either change would do; negative where it takes both


_Counts = TypeVar("_Counts", SweepPoint, Gain)


def total(parts: Sequence[_Counts]) -> _Counts:
    """Over several problems."""
    counts = [name for name, value in asdict(parts[0]).items() if type(value) is int]
    return replace(parts[0], **{name: sum(getattr(each, name) for each in parts) for name in counts})


def sweep(faults: Faults, protocol: Protocol, contract: Contract) -> list[SweepPoint]:
    points = []
    for tolerance in SWEPT:
        outcomes, applied = judge(faults, protocol.at_tolerance(tolerance), contract)
        rejects, tried = sum(len(each.false_rejects) for each in applied), sum(each.tried for each in applied)
        points.append(SweepPoint(tolerance, outcomes.count("missed"), outcomes.count("undecided"), rejects, tried))
    return points


def gain(faults: Faults, protocol: Protocol, base: Protocol, contract: Contract) -> Gain:
    corners = base, protocol.compared_as(base), base.compared_as(protocol), protocol
    rows = Counter(zip(*(judge(faults, each, contract)[0] for each in corners), strict=True))
    decided = {row: count for row, count in rows.items() if "undecided" not in row}
    before, *after = (sum(count for row, count in decided.items() if row[i] == "caught") for i in range(len(corners)))
    inputs, tolerance, both = (each - before for each in after)
    count = sum(decided.values())
    return Gain(base.name, count, rows.total() - count, before, both, inputs, tolerance, inputs + tolerance - both)
