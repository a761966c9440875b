"""Judge a random operator by its distribution, over many calls on one input.

Each call is summed up in a few figures. A solution's figures and the reference's are then ranked together, which
assumes nothing of their distribution. So an honest kernel fails one figure less than once in a billion times.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from kernelgauge.oracle.case import Case, PyTorchCase
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.reference import FORWARD_SEED, Reference
from kernelgauge.task.numbers import facts_of, is_code
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.results import Part

_DEVIATIONS = 6.2  # of the rank sum
_FEWEST_CALLS, _MOST_CALLS = 32, 256  # with fewer, no ranking is that far out
_KEPT = 2**16  # elements of each result: half from its start, and half from its end
_LAGS = (1, 32, 64, 128, 256, 512, 1024)
_CLIPPED_AT = 4
_SAME_ULP = {2: 8, 4: 2048}  # by the width of its type
_OTHER_DRAW = 0.25  # of the difference between two of the reference's own draws


class SampledCase(PyTorchCase):
    def __init__(self, reference: Reference, recipe: Recipe, kernels: Kernels) -> None:
        super().__init__(reference, recipe, kernels)
        self.calls = min(_MOST_CALLS, max(_FEWEST_CALLS, _KEPT // 4 // max(1, *map(Tensor.numel, self.pytorch))))
        samples = [list(map(_kept, drawn_anew(reference, self, 1 + turn))) for turn in range(2 * self.calls)]
        self._tallies = [
            _Tally(torch.stack([each[index] for each in samples]), like) for index, like in enumerate(self.pytorch)
        ]

    def note(self, results: Sequence[Tensor]) -> None:
        for tally, result in zip(self._tallies, results, strict=True):
            tally.note(result)

    def complaint(self) -> tuple[Part, str] | None:
        """None until all of its calls are in."""
        pairs = zip(self.parts, self._tallies, strict=True)
        return next(((part, words) for part, tally in pairs if (words := tally.complaint())), None)


def drawn_anew(reference: Reference, case: PyTorchCase, turn: int) -> list[Tensor]:
    reference.forward_seed = case.recipe.seed + turn
    try:
        return list(reference.run(case.call).values())
    finally:
        reference.forward_seed = FORWARD_SEED


def is_left_to_chance(reference: Reference, case: PyTorchCase) -> bool:
    """PyTorch draws other numbers in float64 for some operators, and then no bound says anything."""
    return reference.is_random and isinstance(case, Case) and case.is_unbounded


def is_another_draw(reference: Reference, case: PyTorchCase, results: Sequence[Tensor]) -> bool:
    """Or else it drew PyTorch's own numbers, and is held to the answer for those."""

    def distance(others: Sequence[Tensor]) -> float:
        return sum(
            float((_kept(a) - _kept(b)).abs().nan_to_num(0, 0).sum()) for a, b in zip(others, case.pytorch, strict=True)
        )

    return distance(results) >= _OTHER_DRAW * min(distance(drawn_anew(reference, case, turn)) for turn in (1, 2, 3))


class _Tally:
    """Of one result. Half of the reference's samples say what each element is like, and half are ranked."""

    def __init__(self, samples: Tensor, like: Tensor) -> None:
        self._seen, ranked = samples.chunk(2)
        self._is_finite = bool(samples.isfinite().all())
        finite = self._seen.nan_to_num(0, 0, 0)
        self._mean, self._deviation = finite.mean(0), finite.std(0)
        sizes = finite.abs().amax(0).clamp(min=float(finite.square().mean().sqrt().nan_to_num(0)))
        self._same = sizes * (
            0 if is_code(like.dtype) else _SAME_ULP.get(like.itemsize, 2048) * facts_of(like.dtype).unit
        )
        self._slope = (self._mean - self._mean.mean()) / (self._mean.std(correction=0) + 1e-300)
        self._lags = sorted({lag for lag in (*_LAGS, *like.shape[-1:]) if 0 < lag < samples.shape[1]})
        self._theirs = [self._figures(each, ranked[0]) for each in ranked]
        self._ours: list[dict[str, float]] = []
        self._first: Tensor | None = None
        self._has_special = False

    def note(self, result: Tensor) -> None:
        values = _kept(result)
        self._has_special |= self._is_finite and not result.double().isfinite().all()
        self._first = values if self._first is None else self._first
        self._ours.append(self._figures(values, self._first))

    def complaint(self) -> str | None:
        if self._has_special:
            return "it holds NaN or an infinity, or was not all written"
        for name in self._theirs[0] if len(self._ours) == len(self._theirs) else ():
            # The first call is what the others are held against.
            ours, theirs = (torch.tensor([each[name] for each in side[1:]]) for side in (self._ours, self._theirs))
            wins = float((ours[:, None] - theirs).sign().sum()) / 2
            if abs(wins) > _DEVIATIONS * len(ours) * math.sqrt((2 * len(ours) + 1) / 12):
                figures = f"{float(ours.median()):.3g}, where the reference's is {float(theirs.median()):.3g}"
                finding = f"over {len(self._ours)} calls this has another distribution: {name} is {figures}"
                return f"the reference is random, and {finding}"
        return None

    def _figures(self, values: Tensor, first: Tensor) -> dict[str, float]:
        z = self._standardised(values)
        size = z * self._mean.sign()
        alike = (values == self._seen) | ((values - self._seen).abs() <= self._same)
        figures = {
            "its likeness from one call to the next": z * self._standardised(first),
            "its mean, in standard deviations,": z,
            "its excess where the mean is high": z * self._slope,
            "the share of its values that the reference also drew": alike.any(0),
            "its variance, as a ratio,": z * z,
            "how often the reference drew its values": alike,
            **{f"its mean in quarter {turn} of the elements": each for turn, each in enumerate(z.chunk(4), 1)},
            **{f"the likeness of elements {lag} apart": z[lag:] * z[:-lag] for lag in self._lags},
            **{f"the likeness in size of elements {lag} apart": size[lag:] * size[:-lag] for lag in self._lags},
            "its mean size, in standard deviations,": size,
        }
        return {name: float(each.double().mean().nan_to_num(0)) for name, each in figures.items()}

    def _standardised(self, values: Tensor) -> Tensor:
        """What rounding explains counts for nothing."""
        apart = values.nan_to_num(0, 0, 0) - self._mean
        beyond = (apart.abs() - self._same).clamp(min=0).copysign(apart)
        return (beyond / (self._deviation + self._same + 1e-300)).clamp(-_CLIPPED_AT, _CLIPPED_AT)


def _kept(result: Tensor) -> Tensor:
    flat = result.reshape(-1)
    return (flat if len(flat) <= _KEPT else torch.cat([flat[: _KEPT // 2], flat[-_KEPT // 2 :]])).to(
        torch.float64, copy=True
    )
