"""Which cells prove a fault. A mutant counts only with a witness: a valid input on which it fails, twice."""

from typing import Literal

from kernelgauge.oracle.facts import INFINITE, Bound
from kernelgauge.run.records import Cells, Matrix, Mutant
from kernelgauge.trials.judging import exceeds
from kernelgauge.trials.trial import DEFINITIONS, Baseline, Cell, Contract, Definition, Trial

Pool = tuple[Definition, Contract]
Status = Literal["not_compiled", "duplicate", "equivalent", "crashing", "unwitnessed", "witnessed"]

PAPER_TOLERANCE = 1e-2
_FAR_FURTHER, _ROUNDING = 8, 2.0**-23


def fails_allclose(cell: Cell, tolerance: float) -> bool:
    """As `torch.allclose(reference, candidate)`: passed in that order, the candidate sets the scale."""
    for each in cell.comparisons:
        if each.to_pytorch.by_candidate > tolerance:
            return True
    return bool(cell.observation.error or cell.mismatch)


def failure(cell: Cell, bounds: list[Bound]) -> str | None:
    """How the cell falls outside our bounds, in words; None if it doesn't."""
    if broken := cell.observation.error or cell.mismatch:
        return broken
    if cell.changed:
        return f"it changes its input {cell.changed}"
    for comparison, bound in zip(cell.comparisons, cell.bounds or bounds, strict=True):
        if comparison.largest == INFINITE:
            return "its output holds NaN or infinity, or was left unwritten"
        if bound.error_ulp == 0 < comparison.error_ulp:
            return "an integer in its output is wrong"
        if comparison.error_ulp > bound.error_ulp:
            return f"it errs by {_ulp(comparison.error_ulp)}, against a bound of {_ulp(bound.error_ulp)}"
        if not bound.admits(comparison):
            return f"a small element errs by {_ulp(comparison.relative_ulp)}, against {_ulp(bound.relative_ulp or 0)}"
    return "it writes outside its buffers" if cell.observation.stray_writes else None


def _ulp(value: float) -> str:
    return f"{value:,.0f} ULP" if value < 1e9 else f"{value:.1e} ULP"


def errs(cell: Cell, baseline: Baseline) -> bool:
    """Past its bounds. On a trial that has none: far further from PyTorch's result than the original is."""
    if baseline.bounds or cell.observation.error or cell.mismatch:
        return exceeds(cell, baseline.bounds)
    return any(
        its.to_pytorch.absolute > _FAR_FURTHER * max(usual.to_pytorch.absolute, _ROUNDING * usual.largest)
        for its, usual in zip(cell.comparisons, baseline.cell.comparisons if baseline.cell else [], strict=False)
    )


def fails(cell: Cell, baseline: Baseline, definition: Definition) -> bool:
    if definition == "paper":
        return fails_allclose(cell, PAPER_TOLERANCE)
    return cell.observation.stray_writes or errs(cell, baseline)


def is_valid(baseline: Baseline | None, definition: Definition = "measured") -> bool:
    """The oracle admitted the input, and the unmutated solution passes on it."""
    if baseline is None or baseline.cell is None or not baseline.bounds:
        return False
    return not fails(baseline.cell, baseline, "measured") and not fails(baseline.cell, baseline, definition)


def proves_fault(matrix: Matrix, cells: Cells, index: int, definition: Definition) -> bool:
    attempts, repeated = cells[index], matrix.plan.trials[index].repeats
    if len(attempts) < 2 and repeated is not None and repeated in cells:
        attempts = [*attempts, cells[repeated][0]]
    if len(attempts) < 2:
        return False
    baseline = matrix.baselines[index]
    twice = fails(attempts[0], baseline, definition) and fails(attempts[1], baseline, definition)
    return twice and is_valid(baseline, definition)


def is_within(contract: Contract, trial: Trial, matrix: Matrix) -> bool:
    recipe = trial.recipe
    return contract == "general" or (
        recipe.sizes in (matrix.plan.sizes, *matrix.plan.workloads) and not recipe.changes_weights
    )


def witnesses_of(matrix: Matrix, mutant: Mutant) -> dict[Pool, int]:
    """For each pool that it is in, the index of a trial that proves it: one at the stated shape, if there is one."""
    found: dict[Pool, int] = {}
    cells, trials = matrix.cells.get(mutant.id, {}) if mutant.stage == "screened" else {}, matrix.plan.trials
    for index in sorted([i for i, attempts in cells.items() if len(attempts) > 1 or trials[i].repeats is not None]):
        for definition in DEFINITIONS:
            if (definition, "fixed") not in found and proves_fault(matrix, cells, index, definition):
                if is_within("fixed", trials[index], matrix):
                    found[definition, "fixed"] = found[definition, "general"] = index
                found.setdefault((definition, "general"), index)
    return found


def status_of(matrix: Matrix, mutant: Mutant, definition: Definition, contract: Contract) -> Status | None:
    return status_given(mutant, witnessed=(definition, contract) in witnesses_of(matrix, mutant))


def status_given(mutant: Mutant, *, witnessed: bool) -> Status | None:
    """None while the audit hasn't finished with it."""
    if mutant.stage == "generated" or mutant.stage == "compiled":
        return None
    if mutant.stage != "screened":
        return mutant.stage
    return "witnessed" if witnessed else "unwitnessed" if mutant.finished else None
