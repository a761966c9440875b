"""One protocol against variations of itself, or against another."""

from collections import Counter

from msgspec import Struct

from kernelgauge.analysis.faults import Faults, judge
from kernelgauge.analysis.protocols import Protocol
from kernelgauge.analysis.witness import Contract
from kernelgauge.run.records import Run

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


class BlindBand(Struct):
    problem: str
    reduction_length: int | None
    band: float | None  # the largest relative error that passes on the problem's own values; None if any does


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
    inputs, tolerance, total = (each - before for each in after)
    count = sum(decided.values())
    return Gain(base.name, count, rows.total() - count, before, total, inputs, tolerance, inputs + tolerance - total)


def blind_bands(run: Run, protocol: Protocol) -> list[BlindBand]:
    """A uniform relative error passes until the largest element shows it. Empty for the measured bound."""
    bands = []
    for matrix in run.matrices if protocol.compare.form != "measured" else ():
        baseline = matrix.baselines.get(0)
        if matrix.audited.admitted and baseline and baseline.cell:
            limits = [
                tolerance.rtol + tolerance.atol / each.largest
                for each in baseline.cell.comparisons
                if each.largest and (tolerance := protocol.compare.tolerance_for(each.dtype))
            ]
            bands.append(BlindBand(matrix.name, baseline.reduction_length, min(limits, default=None)))
    return bands
