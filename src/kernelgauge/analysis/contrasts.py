"""One protocol against variations of itself, or against another."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from kernelgauge.analysis.faults import Faults, judge
from kernelgauge.analysis.protocols import Protocol
from kernelgauge.analysis.witness import Contract, is_valid
from kernelgauge.problem.recipe import Recipe
from kernelgauge.run.records import Matrix, Run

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


class BlindBand(Struct):
    problem: str
    reduction_length: int | None
    band: float | None  # the largest relative error that passes on the problem's own values; None if any does
    # Of normal values times 1 or more, at the stated shape, over the scales that the run tried:
    ceiling: float | None = None  # the least at which it rejects the correct solution
    highest_scale: float | None = None  # the greatest that was tried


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


def blind_bands(run: Run, protocol: Protocol) -> list[BlindBand]:
    """A uniform relative error passes until the largest element shows it. Empty for the measured bound."""
    return [band for matrix in run.matrices if (band := blind_band(matrix, protocol))]


def blind_band(matrix: Matrix, protocol: Protocol) -> BlindBand | None:
    baseline = matrix.baselines.get(0)
    if protocol.compare.form == "measured" or not (matrix.audited.admitted and baseline and baseline.cell):
        return None
    limits = [
        tolerance.rtol + tolerance.atol / each.largest
        for each in baseline.cell.comparisons
        if each.largest and (tolerance := protocol.compare.tolerance_for(each.dtype))
    ]
    return BlindBand(matrix.name, baseline.reduction_length, min(limits, default=None), *_ceiling(matrix, protocol))


def _ceiling(matrix: Matrix, protocol: Protocol) -> tuple[float | None, float | None]:
    rejected, tried = [], []
    for index, baseline in matrix.baselines.items():
        recipe = matrix.plan.trials[index].recipe
        plain = Recipe("normal", recipe.scale, sizes=matrix.plan.sizes, seed=recipe.seed)
        if recipe == plain and recipe.scale >= 1 and baseline.cell and (is_valid(baseline) or not baseline.bounds):
            verdict = protocol.compare.rejects(baseline.cell, baseline)
            tried += [recipe.scale] * (verdict is not None)
            rejected += [recipe.scale] * bool(verdict)
    return min(rejected, default=None), max(tried, default=None)
