"""Say what is wrong with an output, in a way that its author can act on."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch

from kernelgauge.base.causes import Cause
from kernelgauge.oracle.facts import Bound, Comparison
from kernelgauge.task.numbers import facts_of, is_code
from kernelgauge.task.tensors import bits_of
from kernelgauge.trials.patterns import Room, pattern_in, rounding_in

_PIECE = 2**22  # elements at a time: an output may take a third of the device's memory
_SEVEN_BITS_ULP = 400_000  # of float32: the most that bf16 operands give
_FEWEST_THAT_FIT = 4  # distinct wrong values that a half type can hold, for that to be no chance
_TAIL: tuple[Cause, str] = (
    "wrong_tail",
    "the tail, since it is right at rounder sizes. Look at the last block's bounds, and at what its spare lanes add",
)
_WEIGHTS: tuple[Cause, str] = (
    "other_weights",
    "different weights. Create the same layers in the same order as Model, so that they draw the same",
)


@dataclass
class _Wrong:
    count: int = 0
    unwritten: int = 0
    zeros: int = 0
    first: int = -1
    last: int = -1
    worst: int = 0
    worst_excess: float = -1
    columns: set[int] = field(default_factory=set)  # up to two
    values: set[float] = field(default_factory=set)  # a sample
    fits: set[torch.dtype] = field(default_factory=lambda: {torch.float16, torch.bfloat16})

    @property
    def mostly_unwritten(self) -> bool:
        return self.unwritten * 2 > self.count


def explain(
    got: torch.Tensor,
    exact: torch.Tensor,
    rms: float,
    bound: Bound,
    comparison: Comparison,
    *,
    other_weights: bool,
    ragged: bool = False,
    rounded_runs: Iterable[tuple[str, torch.Tensor]] = (),
) -> tuple[str, Cause]:
    """The fault in words, and its likely cause. `ragged`: it was right on such values at rounder sizes.

    `rounded_runs` are the reference's results at lower precisions. They are read only if one might explain it.
    """
    room = functools.partial(_room, got.dtype, rms, bound)
    wrong = _survey(got, exact, room)
    index = [int(each) for each in torch.unravel_index(torch.tensor(wrong.worst), got.shape)] if got.dim() else []
    place = f"element {index}" if got.dim() else "the value"
    expected, found = exact.reshape(-1)[wrong.worst].item(), got.reshape(-1)[wrong.worst].item()
    text = f"{place} should be {expected:.8g} and is {found:.8g}"
    if not is_code(got.dtype) and bound.error_ulp < comparison.error_ulp < 1e6:
        text += f" ({comparison.error_ulp:,.0f} ULP, against a bound of {bound.error_ulp:,.0f})"
    if got.numel() > 1 or wrong.mostly_unwritten:
        text += f"; {_spread(wrong, got, comparison)}"
    pattern = pattern_in(got, exact, room) if comparison.largest else None
    text += f"; {pattern}" if pattern else ""
    may_be_rounding = got.dtype == torch.float32 and comparison.error_ulp < _SEVEN_BITS_ULP and comparison.largest
    cause: Cause = "wrong_value"
    if ragged:
        cause, words = _TAIL
    elif may_be_rounding and not pattern and (words := _precision(wrong, got, exact, rounded_runs)):
        cause = "lower_precision"
    elif other_weights and wrong.count * 3 > got.numel() and not wrong.mostly_unwritten and comparison.largest:
        cause, words = _WEIGHTS
    else:
        words = ""
    return text + (f". Likely cause: {words}" if words else ""), "unwritten" if wrong.mostly_unwritten else cause


def _room(dtype: torch.dtype, rms: float, bound: Bound, expected: torch.Tensor) -> torch.Tensor:
    unit, smallest, size = facts_of(dtype).unit, facts_of(dtype).smallest, expected.abs()
    room = size.clamp(min=max(rms, smallest)) * (bound.error_ulp * unit)
    return (
        torch.where(size > smallest, room.minimum(size * (bound.relative_ulp * unit)), room)
        if bound.relative_ulp
        else room
    )


def _survey(got: torch.Tensor, exact: torch.Tensor, room: Room) -> _Wrong:
    wrong, width = _Wrong(), got.shape[-1] if got.dim() else 1
    for start in range(0, got.numel(), _PIECE):
        piece, expected = got.reshape(-1)[start : start + _PIECE], exact.reshape(-1)[start : start + _PIECE]
        excess = (piece.double() - expected).abs().nan_to_num(math.inf) / room(expected).clamp(min=1e-300)
        excess.masked_fill_(expected.isnan(), 0)
        places = (excess > 1).nonzero()[:, 0]
        if float(excess.max()) > wrong.worst_excess:
            wrong.worst, wrong.worst_excess = start + int(excess.argmax()), float(excess.max())
        if len(places):
            wrong.count += len(places)
            wrong.unwritten += int((bits_of(piece)[places] == -1).sum())
            wrong.zeros += int((piece[places].double() == 0).sum()) if piece.itemsize > 1 else 0
            wrong.values |= (
                set(piece[places[:: 1 + len(places) // 64]].tolist()) if piece.dtype == torch.float32 else set()
            )
            wrong.first = wrong.first if wrong.first >= 0 else start + int(places[0])
            wrong.last = start + int(places[-1])
            wrong.columns |= {int(each) for each in ((places + start) % width).aminmax()}
        wrong.fits = {
            dtype for dtype in wrong.fits if piece.dtype == torch.float32 and piece.to(dtype).float().equal(piece)
        }
    return wrong


def _spread(wrong: _Wrong, got: torch.Tensor, comparison: Comparison) -> str:
    total, width = got.numel(), got.shape[-1] if got.dim() else 1
    state = "never written" if wrong.mostly_unwritten else "wrongly zero" if wrong.zeros == wrong.count else "wrong"
    share = f"{wrong.count:,} of {total:,} elements {'is' if wrong.count == 1 else 'are'} {state}"
    if comparison.largest == 0:
        return "the output is all zeros"
    if wrong.count in (1, total):
        return share
    if wrong.last == total - 1 and wrong.first >= total / 2 and wrong.count * 2 > total - wrong.first:
        return f"{share}, all in the tail"
    if got.dim() > 1 and wrong.first // width == wrong.last // width:
        return f"{share}, all in row {wrong.first // width}"
    first, last = min(wrong.columns, default=0), max(wrong.columns, default=0)
    if got.dim() > 1 and wrong.columns and (first == last or first >= width * 3 / 4 or 2 * first >= width == last + 1):
        where = f"all in column {first}" + " and after" * (first < last)
        return f"{share}, {where}" + ", the tail of each row" * (last == width - 1)
    return share


def _precision(
    wrong: _Wrong, got: torch.Tensor, exact: torch.Tensor, rounded_runs: Iterable[tuple[str, torch.Tensor]]
) -> str:
    """Empty without evidence: an error of a lower precision's size may be anything."""
    if wrong.fits and len(wrong.values - {0}) >= min(got.numel(), _FEWEST_THAT_FIT):
        return f"the result passes through {'bf16' if torch.bfloat16 in wrong.fits else 'fp16'}"
    name = rounding_in(got, exact, rounded_runs) if wrong.count * 10 > got.numel() else None
    return f"a lower precision, since the reference errs alike if its inputs are rounded to {name}" if name else ""
