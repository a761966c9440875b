"""Shorten a run's figures, which are most of its size, and change no verdict."""

import decimal
import functools
from collections.abc import Sequence

from msgspec.structs import astuple, replace

from kernelgauge.analysis.witness import errs
from kernelgauge.oracle.facts import INFINITE, Comparison, Distance
from kernelgauge.run.records import Matrix
from kernelgauge.trials.comparing import Compare
from kernelgauge.trials.protocols import shipped_protocols
from kernelgauge.trials.trial import Baseline, Cell

# Rounded up, a figure is past a tolerance of three digits or fewer exactly when it was before.
_THREE_DIGITS_UP = decimal.Context(prec=3, rounding=decimal.ROUND_CEILING)


def rounded(matrix: Matrix) -> Matrix:
    """Baselines and errors in ULPs stay exact. So does a cell that any shipped protocol would judge otherwise."""
    compares = [each.compare for each in shipped_protocols() if each.compare.form != "measured"]
    cells = {
        mutant: {i: [_cell(each, matrix.baselines[i], compares) for each in attempts] for i, attempts in row.items()}
        for mutant, row in matrix.cells.items()
    }
    return replace(matrix, cells=cells)


def _cell(cell: Cell, baseline: Baseline, compares: Sequence[Compare]) -> Cell:
    seen = replace(cell.observation, effort=_up(cell.observation.effort))
    short = replace(cell, observation=seen, comparisons=list(map(_comparison, cell.comparisons)))
    same = all(each.rejects(short, baseline) == each.rejects(cell, baseline) for each in compares)
    return short if same and errs(short, baseline) == errs(cell, baseline) else cell


@functools.lru_cache(maxsize=4096)  # the mutants that pass an input mostly give the same output
def _comparison(exact: Comparison) -> Comparison:
    to_float64, to_pytorch = (Distance(*map(_up, astuple(each))) for each in (exact.to_float64, exact.to_pytorch))
    if spread := exact.spread:
        beyond = tuple(min(int(_up(each)), spread.elements) for each in spread.beyond)
        spread = replace(spread, either=_up(spread.either), unequal=tuple(map(_up, spread.unequal)), beyond=beyond)
    return replace(exact, largest=_up(exact.largest), to_float64=to_float64, to_pytorch=to_pytorch, spread=spread)


def _up(figure: float) -> float:
    short = float(_THREE_DIGITS_UP.create_decimal(repr(figure)))
    return short if short < INFINITE else figure
