"""One input with its answer: the float64 result, PyTorch's own, and the bound measured around them."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence

import torch
from msgspec.structs import replace

from kernelgauge.base.errors import InputError, OutOfMemoryError
from kernelgauge.oracle.facts import INFINITE, Bound, Comparison, Legality
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.kinks import Jumps, nudged
from kernelgauge.oracle.legal import legal_arithmetic
from kernelgauge.oracle.orders import Orders
from kernelgauge.oracle.reference import InvalidInput, Reference, Results
from kernelgauge.task.numbers import facts_of
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.results import Left, Part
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
_NEAR_TIE_GAIN, _TIE_RUNS = 32, 3
# Where a few ill-conditioned elements carry all the error, one legal run may be near them by luck.
_FURTHER_RUNS, _LUCKY_BY, _LUCKIEST = 4, 2, 64


class PyTorchCase:
    """All that a checker with a fixed tolerance knows of an input. It costs a fraction of a whole case."""

    def __init__(self, reference: Reference, recipe: Recipe, kernels: Kernels) -> None:
        self.recipe = recipe
        self._reference = reference
        self._kernels = kernels
        self.call = reference.draw(recipe)
        exact = self._run_exactly()  # first, since it needs the most memory
        own = reference.run(self.call)
        if exact and _shapes_of(exact) != _shapes_of(own):
            raise InvalidInput("the output's shape depends on rounding")
        self.parts, self.gaps = list(own), reference.gaps
        self.exact, self.pytorch = list(exact.values()), list(own.values())

    def arrange(self, left: Left) -> list[torch.Tensor]:
        """In the order of `parts`. Raises Mismatch."""
        return left.arranged(self.parts, self.gaps, self.pytorch, self.call.any_type)

    def compare(self, results: Sequence[torch.Tensor]) -> list[Comparison]:
        return [self._kernels.compare(*each, None, 0) for each in zip(results, self.pytorch, strict=True)]

    def assess(self, results: Sequence[torch.Tensor]) -> tuple[list[Comparison], list[Bound]]:
        """A solution's errors, and the bounds that they are held to."""
        return self.compare(results), []

    @functools.cached_property
    def bounds(self) -> list[Bound]:
        if any(each.largest == INFINITE for each in self.compare(self.pytorch)):
            raise InvalidInput("the answer is not finite")
        return []

    def native_complaint(self, results: Sequence[torch.Tensor]) -> str | None:
        """That of its benchmark's own check. Empty if it has none, and None if that check is not known."""
        returned = sum(part.kind == "returned" for part in self.parts)
        return self._reference.workload.complaint(self.call.inputs, list(results[:returned]), self.pytorch[:returned])

    def fingerprint(self) -> int:
        """Changes if a stray write has reached anything that this case holds."""
        held = tensors_in(
            [[each.memories for each in (self.call.inputs, *self.call.earlier)], self.pytorch, self.exact]
        )
        return int(self._kernels.fingerprint([each.untyped_storage() for each in held if each.layout == torch.strided]))

    def _run_exactly(self) -> Results:
        return {}


class Case(PyTorchCase):
    def __init__(self, reference: Reference, recipe: Recipe, kernels: Kernels, legality: Legality) -> None:
        super().__init__(reference, recipe, kernels)
        self._legality = legality
        self._jumps: dict[int, Jumps] = {}
        self.rms = [float(torch.linalg.vector_norm(each)) / math.sqrt(max(1, each.numel())) for each in self.exact]
        if not all(map(math.isfinite, self.rms)):
            raise InvalidInput("the answer is not finite")
        self._excuse_near_ties()

    def compare(self, results: Sequence[torch.Tensor]) -> list[Comparison]:
        return [self._kernels.compare(*each) for each in zip(results, self.pytorch, self.exact, self.rms, strict=True)]

    def assess(self, results: Sequence[torch.Tensor]) -> tuple[list[Comparison], list[Bound]]:
        """Before a near miss is rejected, further legal runs show whether the first was lucky."""
        comparisons, bounds = self.compare(results), list(self.bounds)
        for index in range(len(bounds)):
            if not bounds[index].admits(comparisons[index]):
                comparisons[index] = self._beside_jumps(index, results[index], comparisons[index])
                if 1 < comparisons[index].error_ulp / max(1, bounds[index].error_ulp) <= _LUCKIEST:
                    bounds[index] = self._reconsidered(index)
        return comparisons, bounds

    def excused(self, index: int, result: torch.Tensor) -> torch.Tensor:
        """As `assess` last saw it."""
        return self._jumps[index].excused(result) if index in self._jumps else result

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
            if not bound.admits(own):
                own = self._beside_jumps(index, self.pytorch[index], own)
            if INFINITE in (own.largest, bound.error_ulp):
                raise InvalidInput("the answer is not finite in the output's type, under some legal formula")
            if own.error_ulp > max(bound.error_ulp, _LIBRARY_ULP):
                raise InvalidInput(f"PyTorch's own result errs by {own.error_ulp:.3g} ULP, which is past the bound")
            bounds.append(self._bound(index, [*measured, own], own))
        return bounds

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

    def _run_exactly(self) -> Results:
        return self._reference.run_exactly(self.call)

    def _beside_jumps(self, index: int, result: torch.Tensor, found: Comparison) -> Comparison:
        """Looked for only once a gradient is past its bound, since that takes a dozen runs."""
        if self.parts[index].kind != "gradient":
            return found
        if not self._jumps:
            self._find_jumps()
        excused = self._kernels.compare(
            self.excused(index, result), self.pytorch[index], self.exact[index], self.rms[index]
        )
        return replace(found, error_ulp=excused.error_ulp, relative_ulp=excused.relative_ulp)

    def _find_jumps(self) -> None:
        gradients = [index for index, part in enumerate(self.parts) if part.kind == "gradient"]
        self._jumps = {i: Jumps(self.exact[i], self.rms[i], self.pytorch[i].dtype) for i in gradients}
        for run in range(_TIE_RUNS):
            calls = (
                nudged(self.call, self.recipe.seed + run * len(self.call.inputs.memories), sign) for sign in (1, -1)
            )
            for results in (list(self._reference.run_exactly(each, is_wide=True).values()) for each in calls):
                for index in gradients:
                    self._jumps[index].note_nudged(results[index])
            up, down = (self._run_legally(run, gain)[0] for gain in (_NEAR_TIE_GAIN, -_NEAR_TIE_GAIN))
            for index in gradients:
                self._jumps[index].note_opposites(up[index], down[index])

    def _run_legally(self, run: int, gain: float) -> tuple[list[torch.Tensor], Orders]:
        orders = Orders(self._kernels, self._reference.device, self.recipe.seed + run, gain)
        held = [*self.call.inputs.tensors.values(), *self.pytorch]
        in_float32 = all(each.dtype != torch.float64 for each in held)
        arithmetic = legal_arithmetic(self._reference.model, orders, self._legality, in_float32=in_float32)
        results = self._reference.run(self.call, arithmetic)
        if _shapes_of(results) != [(part, each.shape) for part, each in zip(self.parts, self.exact, strict=True)]:
            raise InvalidInput("the output's shape depends on rounding")
        return list(results.values()), orders

    def _excuse_near_ties(self) -> None:
        integers = [i for i, output in enumerate(self.pytorch) if not output.is_floating_point()]
        for run in range(_TIE_RUNS if integers else 0):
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
        flat_ulp /= facts_of(dtype).unit * max(high, -low, facts_of(dtype).smallest)
        sharp_ulp = _SHARP_HALF_ULP if half else _SHARP_TF32_ULP if self._legality.tf32 else SHARP_ULP
        telling_ulp = min(sharp_ulp, flat_ulp / _NEARER_THAN_FLAT)
        return Bound(
            error_ulp,
            max(_RELATIVE_UP_TO_ULP, MARGIN * relative) if scales else None,
            sharp=error_ulp < flat_ulp and error_ulp <= sharp_ulp,
            telling_ulp=telling_ulp if telling_ulp >= max(LEAST_BOUND_ULP, 2 * own.error_ulp) else None,
        )


def _shapes_of(results: Results) -> list[tuple[Part, torch.Size]]:
    return [(part, each.shape) for part, each in results.items()]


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
