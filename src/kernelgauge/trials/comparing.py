"""A checker's way to compare two outputs, decided from what a cell stores. None means that the facts can't say."""

import itertools
import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

from kernelgauge.oracle.facts import ATOL_PER_RTOL, COUNTED_TOLERANCES, INFINITE, Comparison, Distance
from kernelgauge.trials.judging import exceeds, fault_in
from kernelgauge.trials.trial import Baseline, Cell

Amount = Annotated[float, Meta(ge=0, le=1e30)]
# An element passes within atol + rtol |candidate|, atol + rtol |reference|, either term alone, our own bound, or
# whatever the problem's benchmark allows.
Form = Literal["candidate", "reference", "either", "measured", "native"]


class Tolerance(Struct, frozen=True):
    atol: Amount = 0.0
    rtol: Amount = 0.0


class Compare(Struct, frozen=True, omit_defaults=True):
    form: Form
    atol: Amount = 0.0
    rtol: Amount = 0.0
    dtypes: dict[Literal["float16", "bfloat16", "float32", "float64"], Tolerance] = {}  # for outputs of these types
    reference: Literal["pytorch", "float64"] = "pytorch"
    matched_ratio: Annotated[float, Meta(gt=0, le=1)] = 1.0
    # fails: so does an infinity. mismatch: each is one unmatched element. passes: as `error.max() > atol` does.
    nan: Literal["fails", "mismatch", "passes"] = "fails"
    reject_all_zero: bool = False
    guard_bands: bool = False
    parts: Literal["returned", "all"] = "returned"  # all: updated arguments and gradients too

    def __post_init__(self) -> None:
        if self.form == "measured" and (self.atol or self.rtol or self.dtypes or self.matched_ratio < 1):
            raise ValueError("The measured form has its own bound: remove atol, rtol, dtypes and matched_ratio")

    def rejects(self, cell: Cell, baseline: Baseline) -> bool | None:
        seen = cell.observation
        if self.form == "measured":
            return bool(fault_in(cell, baseline.bounds)) if self.guard_bands else exceeds(cell, baseline.bounds)
        if seen.error or cell.mismatch or (self.guard_bands and seen.stray_writes):
            return True
        if self.form == "native":
            return None if cell.native is None else not cell.native
        verdict: bool | None = False
        for comparison in cell.comparisons if self.parts == "all" else cell.comparisons[: cell.returned]:
            if rejected := self._rejects_output(comparison):
                return True
            verdict = None if rejected is None else verdict
        return verdict

    def describe(self) -> str:
        """For float32, with c for the candidate and r for the reference."""
        if self.form in ("measured", "native"):
            return "the measured bound" if self.form == "measured" else "its benchmark's own"
        tolerance = self.tolerance_for("float32")
        relative = f"{tolerance.rtol:g} |{'c' if self.form == 'candidate' else 'r'}|"
        terms = [f"{tolerance.atol:g}"] * bool(tolerance.atol) + [relative] * bool(tolerance.rtol)
        share = f", in {self.matched_ratio:.0%} of elements" * (self.matched_ratio < 1)
        return ((" or " if self.form == "either" else " + ").join(terms) or "exactly") + share

    def tolerance_for(self, dtype: str) -> "Tolerance | Compare":
        return self.dtypes.get(dtype, self)  # type: ignore[call-overload,no-any-return]

    def _rejects_output(self, found: Comparison) -> bool | None:
        if found.largest == INFINITE:
            if self.nan == "passes":
                return None if found.spread is None else not found.spread.nans
            if self.nan == "fails" or self.matched_ratio == 1:
                return True
        elif self.reject_all_zero and found.largest == 0 < found.to_pytorch.absolute:
            return True
        tolerance = self.tolerance_for(found.dtype) if found.dtype in self.dtypes else self
        atol, rtol = tolerance.atol, tolerance.rtol
        distance = found.to_pytorch if self.reference == "pytorch" else found.to_float64
        any_beyond: bool | None
        if atol == rtol and self.form != "either":
            any_beyond = (distance.by_candidate if self.form == "candidate" else distance.by_reference) > atol
        else:
            any_beyond = self._any_beyond(found, distance, atol, rtol)
        if self.matched_ratio == 1 or any_beyond is False:
            return any_beyond
        return self._too_many_beyond(found, atol, rtol)

    def _any_beyond(self, found: Comparison, distance: Distance, atol: float, rtol: float) -> bool | None:
        if distance.absolute <= atol or not rtol:
            return distance.absolute > atol
        if distance.absolute > atol + rtol * (found.largest + distance.absolute * (self.form != "candidate")):
            return True
        spread = found.spread if self.reference == "pytorch" else None
        if self.form == "either" and spread and not min(atol, rtol) < spread.either <= max(atol, rtol):
            return spread.either > atol
        if self.form == "either" and distance.relative <= rtol:
            return False
        if self.form == "candidate" and not min(atol, rtol) < distance.by_candidate <= max(atol, rtol):
            return distance.by_candidate > atol
        # The least tolerances that pass, each along one direction of (atol, rtol).
        corners = [(distance.by_reference, distance.by_reference), (0.0, distance.relative)]
        corners += [(ratio * t, t) for ratio, t in zip(ATOL_PER_RTOL, spread.unequal, strict=True)] if spread else []
        tight, loose = self._factors(rtol)
        if any(_below(atol * loose, a) and _below(rtol * loose, t) for a, t in corners):
            return True
        return False if _within_hull(atol * tight, rtol * tight, [*corners, (distance.absolute, 0.0)]) else None

    def _too_many_beyond(self, found: Comparison, atol: float, rtol: float) -> bool | None:
        spread = found.spread
        if spread is None or self.reference != "pytorch":
            return None
        tight, loose = self._factors(rtol)
        for tolerance, count in zip(COUNTED_TOLERANCES, spread.beyond, strict=True):
            too_many = 1 - count / spread.elements < self.matched_ratio
            if too_many and tolerance >= max(atol, rtol) * loose:
                return True
            if not too_many and tolerance <= min(atol, rtol) * tight:
                return False
        return None

    def _factors(self, rtol: float) -> tuple[float, float]:
        """This form lies between the `reference` form with both tolerances times the first, and times the second."""
        if self.form == "candidate":
            return 1 / (1 + rtol), 1 / (1 - rtol) if rtol < 1 else math.inf
        return (0.5 if self.form == "either" else 1.0), 1.0


def _below(given: float, needed: float) -> bool:
    return given < needed or given == needed == 0


def _within_hull(atol: float, rtol: float, corners: list[tuple[float, float]]) -> bool:
    """The tolerances that pass are a convex set, so any blend of two that pass does too."""
    if any(a <= atol * (1 + 1e-9) and t <= rtol for a, t in corners):
        return True
    for (low_a, high_t), (high_a, low_t) in itertools.combinations(sorted(corners), 2):
        if low_a < atol < high_a and high_t < INFINITE:
            share = (atol - low_a) / (high_a - low_a)
            if high_t * (1 - share) + low_t * share <= rtol:
                return True
    return False
