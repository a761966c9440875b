"""The errors that a protocol is blind to on a problem, and the scale of inputs at which it rejects a right answer."""

from msgspec import Struct

from kernelgauge.analysis.witness import is_valid
from kernelgauge.run.records import Matrix, Run
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.protocols import Protocol


class BlindBand(Struct):
    problem: str
    reduction_length: int | None
    band: float | None  # the largest relative error that passes on the problem's own values; None if any does
    # Of normal values times 1 or more, at the stated shape, over the scales that the run tried:
    ceiling: float | None = None  # the least at which it rejects the correct solution
    highest_scale: float | None = None  # the greatest that was tried


def blind_bands(run: Run, protocol: Protocol) -> list[BlindBand]:
    """A uniform relative error passes until the largest element shows it. Empty for the measured bound."""
    return [band for matrix in run.matrices if (band := blind_band(matrix, protocol))]


def blind_band(matrix: Matrix, protocol: Protocol) -> BlindBand | None:
    baseline = matrix.baselines.get(0)
    if (
        protocol.compare.form == "measured"
        or matrix.audited.tested
        or not (matrix.audited.admitted and baseline and baseline.cell)
    ):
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
