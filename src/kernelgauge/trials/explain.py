"""Say what is wrong with an output, in a way that its author can act on."""

import math
from dataclasses import dataclass, field

import torch

from kernelgauge.base.causes import Cause
from kernelgauge.oracle.facts import Bound, Comparison
from kernelgauge.task.numbers import facts_of, is_code
from kernelgauge.task.tensors import bits_of

_PIECE = 2**22  # elements at a time: an output may take a third of the device's memory
# In float32 ULPs: the errors that operands of 10 bits of mantissa give, and those of bf16's 7.
_TEN_BITS, _SEVEN_BITS = (200, 50_000), (50_000, 400_000)
_TAIL: tuple[Cause, str] = (
    "wrong_tail",
    "the tail, since it is right at rounder sizes. Look at the last block's bounds, and at what its spare lanes add",
)


@dataclass
class _Wrong:
    count: int = 0
    unwritten: int = 0
    first: int = -1
    last: int = -1
    worst: int = 0
    worst_excess: float = -1
    columns: set[int] = field(default_factory=set)  # up to two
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
) -> tuple[str, Cause]:
    """The fault in words, and its likely cause. `ragged`: it was right on such values at rounder sizes."""
    wrong = _survey(got, exact, rms, bound)
    index = [int(each) for each in torch.unravel_index(torch.tensor(wrong.worst), got.shape)] if got.dim() else []
    place = f"element {index}" if got.dim() else "the value"
    expected, found = exact.reshape(-1)[wrong.worst].item(), got.reshape(-1)[wrong.worst].item()
    text = f"{place} should be {expected:.8g} and is {found:.8g}"
    if not is_code(got.dtype) and bound.error_ulp < comparison.error_ulp < 1e6:
        text += f" ({comparison.error_ulp:,.0f} ULP, against a bound of {bound.error_ulp:,.0f})"
    if got.numel() > 1 or wrong.mostly_unwritten:
        text += f"; {_pattern(wrong, got, comparison)}"
    cause, words = _TAIL if ragged else _cause(wrong, got, comparison, other_weights)
    return text + (f". Likely cause: {words}" if words else ""), "unwritten" if wrong.mostly_unwritten else cause


def _survey(got: torch.Tensor, exact: torch.Tensor, rms: float, bound: Bound) -> _Wrong:
    wrong, width = _Wrong(), got.shape[-1] if got.dim() else 1
    unit, smallest = facts_of(got.dtype).unit, facts_of(got.dtype).smallest
    for start in range(0, got.numel(), _PIECE):
        piece, expected = got.reshape(-1)[start : start + _PIECE], exact.reshape(-1)[start : start + _PIECE]
        room = expected.abs().clamp(min=max(rms, smallest)) * (bound.error_ulp * unit)
        if bound.relative_ulp:
            room = torch.where(
                expected.abs() > smallest, room.minimum(expected.abs() * (bound.relative_ulp * unit)), room
            )
        excess = (piece.double() - expected).abs().nan_to_num(math.inf) / room.clamp(min=1e-300)
        excess.masked_fill_(expected.isnan(), 0)
        places = (excess > 1).nonzero()[:, 0]
        if float(excess.max()) > wrong.worst_excess:
            wrong.worst, wrong.worst_excess = start + int(excess.argmax()), float(excess.max())
        if len(places):
            wrong.count += len(places)
            wrong.unwritten += int((bits_of(piece)[places] == -1).sum())
            wrong.first = wrong.first if wrong.first >= 0 else start + int(places[0])
            wrong.last = start + int(places[-1])
            wrong.columns |= {int(each) for each in ((places + start) % width).aminmax()}
        wrong.fits = {
            dtype for dtype in wrong.fits if piece.dtype == torch.float32 and piece.to(dtype).float().equal(piece)
        }
    return wrong


def _pattern(wrong: _Wrong, got: torch.Tensor, comparison: Comparison) -> str:
    total, width = got.numel(), got.shape[-1] if got.dim() else 1
    state = "never written" if wrong.mostly_unwritten else "wrong"
    share = f"{wrong.count:,} of {total:,} elements {'is' if wrong.count == 1 else 'are'} {state}"
    if comparison.largest == 0:
        return "the output is all zeros"
    if wrong.count in (1, total):
        return share
    if wrong.last == total - 1 and wrong.first >= total / 2 and wrong.count * 2 > total - wrong.first:
        return f"{share}, all in the tail"
    if got.dim() > 1 and wrong.first // width == wrong.last // width:
        return f"{share}, all in row {wrong.first // width}"
    if got.dim() > 1 and (len(wrong.columns) == 1 or min(wrong.columns) >= width * 3 / 4):
        return f"{share}, all in column {min(wrong.columns)}{'' if len(wrong.columns) == 1 else ' and after'}"
    return share


def _cause(wrong: _Wrong, got: torch.Tensor, comparison: Comparison, other_weights: bool) -> tuple[Cause, str]:
    if got.dtype == torch.float32 and comparison.error_ulp < _SEVEN_BITS[1] and comparison.largest:
        if wrong.fits:
            return "lower_precision", f"the result passes through {'bf16' if torch.bfloat16 in wrong.fits else 'fp16'}"
        if wrong.count * 10 > got.numel() and comparison.error_ulp > _TEN_BITS[0] and not other_weights:
            lower = "TF32 or fp16" if comparison.error_ulp < _TEN_BITS[1] else "bf16"
            return "lower_precision", f"a lower precision such as {lower}, or an approximate formula"
    if other_weights and wrong.count * 3 > got.numel() and not wrong.mostly_unwritten and comparison.largest:
        return (
            "other_weights",
            "different weights. Create the same layers in the same order as Model, so that they draw the same",
        )
    return "wrong_value", ""
