"""Why a protocol missed a fault, from the difference between its own cells and the fault's witness."""

from typing import Literal

from msgspec.structs import replace

from kernelgauge.analysis.outcomes import Applied
from kernelgauge.analysis.witness import Pool, errs, fails, is_valid
from kernelgauge.devices.facts import NATURAL_ORDER
from kernelgauge.run.records import Matrix, Mutant
from kernelgauge.trials.judging import exceeds
from kernelgauge.trials.trial import Cell

Reason = Literal["tolerance", "values", "shape", "weights", "race", "memory", "uncompared"]
REASONS: dict[Reason, str] = {
    "tolerance": "its error is there, under the tolerance",
    "values": "these values never reach it",
    "shape": "this shape never reaches it",
    "weights": "these weights never reach it",
    "race": "its race was not lost",
    "memory": "only poison or a guard band shows it",
    "uncompared": "it is in a gradient or an argument, and only outputs are compared",
}


def why_missed(matrix: Matrix, mutant: Mutant, applied: Applied, witnesses: dict[Pool, int]) -> Reason:
    """For a mutant that has a witness, and that the protocol missed."""
    cells, baselines, trials = matrix.cells[mutant.id], matrix.baselines, matrix.plan.trials
    strayed = False
    for each in (index for index in applied.fair if index in cells):  # a project's test may not reach it
        cell = cells[each][0]
        is_beyond = cell.returned is not None and not applied.compares_all
        if cell.changed or (is_beyond and not errs(_outputs_of(cell), baselines[each]) and errs(cell, baselines[each])):
            return "uncompared"
        if errs(cell, baselines[each]) and (trials[each].pytorch_only or is_valid(baselines[each])):
            return "tolerance"
        strayed |= cell.observation.stray_writes
    if strayed:
        return "memory"
    index = witnesses.get(("measured", "general"))
    if index is None:  # it is within our bound, and past 1e-2
        return "tolerance"
    witness, tried = trials[index], [trials[i].recipe for i in applied.fair]
    if witness.recipe.other_weights and not any(each.other_weights for each in tried):
        return "weights"
    if witness.recipe.sizes not in [each.sizes for each in tried]:
        return "shape" if tried else "values"
    # The same input in the natural order, under the same poison, tells a race from anything else.
    twins = [i for i in cells if trials[i].recipe == witness.recipe and trials[i].conditions.order == NATURAL_ORDER]
    passed = [trials[i].conditions.poison for i in twins if not fails(cells[i][0], baselines[i], "measured")]
    if witness.conditions.order != NATURAL_ORDER and (True in passed or mutant.mutation.family == "synchronization"):
        return "race"
    return "memory" if False in passed or not exceeds(cells[index][0], baselines[index].bounds) else "values"


def _outputs_of(cell: Cell) -> Cell:
    return replace(cell, comparisons=cell.comparisons[: cell.returned])
