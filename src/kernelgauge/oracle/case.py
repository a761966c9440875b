"""One input with its answer: the float64 result, PyTorch's own, and the bound measured around them."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import torch
from msgspec.structs import replace

from kernelgauge.base.errors import InputError, OutOfMemoryError
from kernelgauge.oracle.facts import INFINITE, Bound, Comparison, Legality
from kernelgauge.oracle.kernels import Kernels, smallest_of, unit_of
from kernelgauge.oracle.legal import legal_arithmetic
from kernelgauge.oracle.orders import Orders
from kernelgauge.oracle.reference import Reference, mismatch, outputs_of
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.tensors import tensors_in

# An honest kernel's worst element can be several times the worst of our sample, and no legal error is quite zero.
MARGIN = 8
LEAST_BOUND_ULP = 16
# Half of what rounding to fp16 costs. At 2,048, honest convolutions followed by a norm had no sharp input.
SHARP_ULP = 4096
_SHARP_HALF_ULP = 64
_SHARP_TF32_ULP = _SHARP_HALF_ULP * 2**13  # TF32 has the mantissa of fp16
# The root mean square hides small elements, so they are also held to their own size where legal error scales with it.
_RELATIVE_UP_TO_ULP = 1024
_SCALES_WITH_VALUE = 16
_FEW_OUTPUTS = 64
_NEARER_THAN_FLAT = 4
# A library's fused kernel, such as cuDNN's LSTM, may err this much in ways that we don't model. Calling it is honest.
_LIBRARY_ULP = 512
# An integer output is left unjudged where errors this many times the legal ones would change it.
_NEAR_TIE_GAIN = 32
# Where a few ill-conditioned elements carry all the error, one legal run may be near them by luck.
_FURTHER_RUNS, _LUCKY_BY, _LUCKIEST = 4, 2, 64


class InvalidInput(Exception):
    """The validity gate's refusal: no solution could be judged fairly on this input."""


class PyTorchCase:
    """All that a checker with a fixed tolerance knows of an input. It costs a fraction of a whole case."""

    def __init__(self, reference: Reference, recipe: Recipe, kernels: Kernels) -> None:
        self.recipe = recipe
        self._reference = reference
        self._kernels = kernels
        self.inputs: list[Any] = reference.workload.inputs(recipe, reference.device)
        self.exact: list[torch.Tensor] = self._run_exactly()  # first, since it needs the most memory
        self.pytorch = reference.run(self.inputs)

    def mismatch(self, result: object) -> str | None:
        """Why the result can't even be compared: a wrong count, shape, type or device."""
        return mismatch(result, self.pytorch)

    def compare(self, result: object) -> list[Comparison]:
        outputs = outputs_of(result, self._reference.device) or []
        return [self._kernels.compare(*each, None, 0) for each in zip(outputs, self.pytorch, strict=True)]

    @functools.cached_property
    def bounds(self) -> list[Bound]:
        if any(each.largest == INFINITE for each in self.compare(self.pytorch)):
            raise InvalidInput("the answer is not finite")
        return []

    def fingerprint(self) -> int:
        """Changes if a stray write has reached anything that this case holds."""
        held = tensors_in([self.inputs, self.pytorch, self.exact])
        return int(self._kernels.fingerprint([each.untyped_storage() for each in held if each.layout == torch.strided]))

    def _run_exactly(self) -> list[torch.Tensor]:
        return []


class Case(PyTorchCase):
    def __init__(self, reference: Reference, recipe: Recipe, kernels: Kernels, legality: Legality) -> None:
        super().__init__(reference, recipe, kernels)
        self._legality = legality
        if [each.shape for each in self.pytorch] != [each.shape for each in self.exact]:
            raise InvalidInput("the output's shape depends on rounding")
        self.rms = [float(torch.linalg.vector_norm(each)) / math.sqrt(max(1, each.numel())) for each in self.exact]
        if not all(map(math.isfinite, self.rms)):
            raise InvalidInput("the answer is not finite")
        self._excuse_near_ties()

    def compare(self, result: object) -> list[Comparison]:
        outputs = outputs_of(result, self._reference.device) or []
        return [self._kernels.compare(*each) for each in zip(outputs, self.pytorch, self.exact, self.rms, strict=True)]

    @functools.cached_property
    def legal(self) -> list[list[Comparison]]:
        """For each run in the least exact honest arithmetic, each output's errors."""
        runs = 2 if any(each.numel() < _FEW_OUTPUTS for each in self.exact) else 1
        return [self.compare(self._run_legally(run, 1)[0]) for run in range(runs)]

    @functools.cached_property
    def bounds(self) -> list[Bound]:
        """Raises InvalidInput unless PyTorch's own result, which is no legal run of ours, is within or near them."""
        bounds = []
        for index, own in enumerate(self.compare(self.pytorch)):
            measured = [run[index] for run in self.legal]
            bound = self._bound(index, measured, own)
            if INFINITE in (own.largest, bound.error_ulp):
                raise InvalidInput("the answer is not finite in the output's type, under some legal formula")
            if own.error_ulp > max(bound.error_ulp, _LIBRARY_ULP):
                raise InvalidInput(f"PyTorch's own result errs by {own.error_ulp:.3g} ULP, which is past the bound")
            bounds.append(self._bound(index, [*measured, own], own))
        return bounds

    def bounds_for(self, comparisons: list[Comparison]) -> list[Bound]:
        """Before a near miss is rejected, further legal runs show whether the first was lucky."""
        return [
            self._reconsidered(index) if 1 < each.error_ulp / max(1, bound.error_ulp) <= _LUCKIEST else bound
            for index, (bound, each) in enumerate(zip(self.bounds, comparisons, strict=True))
        ]

    @functools.cached_property
    def _further_legal(self) -> list[list[Comparison]]:
        runs = range(len(self.legal), len(self.legal) + _FURTHER_RUNS)
        with contextlib.suppress(OutOfMemoryError, torch.OutOfMemoryError, InvalidInput):  # then the first stands
            return [self.compare(self._run_legally(run, 1)[0]) for run in runs]
        return self.legal

    def _reconsidered(self, index: int) -> Bound:
        first = self.bounds[index]
        if not self.pytorch[index].is_floating_point():
            return first
        wider = self._bound(index, [run[index] for run in self._further_legal], self.legal[0][index])
        was_lucky = _LUCKY_BY * first.error_ulp < wider.error_ulp < INFINITE
        return replace(wider, telling_ulp=first.telling_ulp) if was_lucky else first

    def forget_pytorch(self, stand_ins: list[torch.Tensor]) -> None:
        """Frees PyTorch's result, for a caller who has the bounds and will not look at `to_pytorch`."""
        self.pytorch = stand_ins

    def _run_exactly(self) -> list[torch.Tensor]:
        return self._reference.run_exactly(self.inputs)

    def _run_legally(self, run: int, gain: float) -> tuple[list[torch.Tensor], Orders]:
        orders = Orders(self._kernels, self._reference.device, self.recipe.seed + run, gain)
        arithmetic = legal_arithmetic(self._reference.model, orders, self._legality)
        outputs = self._reference.run(self.inputs, arithmetic)
        if self.mismatch(outputs):
            raise InvalidInput("the output's shape depends on rounding")
        return outputs, orders

    def _excuse_near_ties(self) -> None:
        integers = [i for i, output in enumerate(self.pytorch) if not output.is_floating_point()]
        for run in range(3 if integers else 0):
            for gain in (_NEAR_TIE_GAIN, -_NEAR_TIE_GAIN):
                outputs, orders = self._run_legally(run, gain)
                if not orders.used:  # nothing was rounded: ties are exact, and follow PyTorch's rule
                    return
                for i in integers:
                    self.exact[i].masked_fill_(
                        (outputs[i] != self.exact[i]) | (self.pytorch[i] != self.exact[i]), math.nan
                    )

    def _bound(self, index: int, legal: list[Comparison], own: Comparison) -> Bound:
        dtype, exact = self.pytorch[index].dtype, self.exact[index]
        if not dtype.is_floating_point:
            judged = exact[~exact.isnan()]
            return Bound(0, sharp=bool(len(judged) and (judged != (judged[0] if exact.numel() > 1 else 0)).any()))
        worst, relative = max(each.error_ulp for each in legal), max(each.relative_ulp for each in legal)
        error_ulp = min(INFINITE, max(LEAST_BOUND_ULP, MARGIN * worst))
        half = dtype.itemsize == 2
        scales = not half and relative <= min(_RELATIVE_UP_TO_ULP, _SCALES_WITH_VALUE * max(4, worst))
        low, high = (float(each) for each in exact.aminmax()) if exact.numel() else (0.0, 0.0)
        # What the nearer of zeros and the best constant would err by.
        flat_ulp = min(max(high, -low), (high - low) / 2 if exact.numel() > 1 else math.inf)
        flat_ulp /= unit_of(dtype) * max(high, -low, smallest_of(dtype))
        sharp_ulp = _SHARP_HALF_ULP if half else _SHARP_TF32_ULP if self._legality.tf32 else SHARP_ULP
        telling_ulp = min(sharp_ulp, flat_ulp / _NEARER_THAN_FLAT)
        return Bound(
            error_ulp,
            max(_RELATIVE_UP_TO_ULP, MARGIN * relative) if scales else None,
            sharp=error_ulp < flat_ulp and error_ulp <= sharp_ulp,
            telling_ulp=telling_ulp if telling_ulp >= max(LEAST_BOUND_ULP, 2 * own.error_ulp) else None,
        )


def make_case(reference: Reference, recipe: Recipe, kernels: Kernels, legality: Legality | None = None) -> Case:
    with _invalid_unless_own(recipe):
        return Case(reference, recipe, kernels, legality or Legality())


def make_pytorch_case(reference: Reference, recipe: Recipe, kernels: Kernels) -> PyTorchCase:
    with _invalid_unless_own(recipe):
        return PyTorchCase(reference, recipe, kernels)


@contextlib.contextmanager
def _invalid_unless_own(recipe: Recipe) -> Iterator[None]:
    """A model that raises on its own inputs is a broken problem. On a recipe of ours, it is only an invalid input."""
    try:
        yield
    except InputError as error:
        if recipe == Recipe(seed=recipe.seed, sizes=recipe.sizes):
            raise
        raise InvalidInput(str(error)) from None
