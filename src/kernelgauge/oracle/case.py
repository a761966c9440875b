"""One input with its answer: the float64 result, PyTorch's own, and the bound measured around them."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence

import torch
from msgspec.structs import replace

from kernelgauge.base.errors import InputError, OutOfMemoryError
from kernelgauge.oracle.bounds import bound_for, is_left_to_rounding
from kernelgauge.oracle.decisions import Change, Decisions
from kernelgauge.oracle.facts import INFINITE, Bound, Comparison, Legality
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.kinks import Jumps, nudged
from kernelgauge.oracle.leeway import Leeway
from kernelgauge.oracle.legal import legal_arithmetic
from kernelgauge.oracle.orders import Orders
from kernelgauge.oracle.precision import precision_of
from kernelgauge.oracle.reference import InvalidInput, Reference, Results
from kernelgauge.oracle.special import Specials, kinds_in
from kernelgauge.task.numbers import facts_of, is_code
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.results import Left, Part
from kernelgauge.task.tensors import tensors_in

_FEW_OUTPUTS = 64
# A library's fused kernel, such as cuDNN's LSTM, may err this much in ways that we don't model. Calling it is honest.
_LIBRARY_ULP = 512
# An integer output is left unjudged where errors this many times the legal ones would change it.
_NEAR_TIE_GAIN, _HALF_TIE_GAIN, _TIE_RUNS = 32, 8, 3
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
        return int(self._kernels.fingerprint([each.untyped_storage() for each in self._held()]))

    def _held(self) -> list[torch.Tensor]:
        inputs = [each.memories for each in (self.call.inputs, *self.call.earlier)]
        return [each for each in tensors_in([inputs, self.pytorch, self.exact]) if each.layout == torch.strided]

    def _run_exactly(self) -> Results:
        return {}


class Case(PyTorchCase):
    def __init__(self, reference: Reference, recipe: Recipe, kernels: Kernels, legality: Legality) -> None:
        super().__init__(reference, recipe, kernels)
        self._legality = legality
        self._precision = precision_of([*self.call.inputs.tensors.values(), *reference.weights], self.pytorch)
        self._has_borrowed = False
        self._jumps: dict[int, Jumps] = {}
        self._specials: dict[int, Specials] = {}
        self.rms = [self._rms_of(index) for index in range(len(self.exact))]
        self.expected = self.exact  # as `assess` last moved it to meet a result
        self._excuse_near_ties()

    def compare(self, results: Sequence[torch.Tensor]) -> list[Comparison]:
        return [self._compare(index, result, self.exact[index]) for index, result in enumerate(results)]

    def assess(self, results: Sequence[torch.Tensor]) -> tuple[list[Comparison], list[Bound]]:
        """Before a near miss is rejected, further legal runs show whether the first was lucky."""
        if self._has_borrowed:
            if all(map(Bound.admits, self.bounds, first := self.compare(results))):
                return first, self.bounds
            self._measure_own_bounds()
        bounds = list(self.bounds)
        comparisons = self._with_leeway(results, bounds)
        for index, (bound, found) in enumerate(zip(bounds, comparisons, strict=True)):
            if not bound.admits(found) and 1 < found.error_ulp / max(1, bound.error_ulp) <= _LUCKIEST:
                bounds[index] = self._reconsidered(index)
            if self.expected is not self.exact and 2 * self.expected[index].isnan().sum() > self.exact[index].numel():
                bounds[index] = replace(bounds[index], sharp=False, telling_ulp=None)
        return comparisons, bounds

    def borrow(self, bounds: list[Bound]) -> None:
        """Sharp bounds from another draw of this recipe spare it a legal run, unless a result is past them."""
        if not self._decisions and all(each.sharp for each in bounds) and len(bounds) == len(self.parts):
            self.bounds, self._has_borrowed = bounds, True

    def _measure_own_bounds(self) -> None:
        borrowed, self._has_borrowed = vars(self).pop("bounds"), False
        try:
            self.bounds  # noqa: B018
        except InvalidInput:  # then this draw rejects nobody
            self.bounds = [Bound(INFINITE) for _ in borrowed]

    @property
    def is_settled(self) -> bool:
        """Whether judging a result with one copy of it leaves the others as they were."""
        return not self._decisions

    @property
    def size_bytes(self) -> int:
        return sum(each.nbytes for each in self._held())

    @property
    def is_unbounded(self) -> bool:
        return any(
            is_left_to_rounding(bound, like.dtype) for bound, like in zip(self.bounds, self.pytorch, strict=True)
        )

    def missed_special(self, index: int, result: torch.Tensor) -> str | None:
        return self._specials[index].first_missed_in(result) if index in self._specials else None

    def with_specials(self, index: int, exact: torch.Tensor) -> torch.Tensor:
        specials = self._specials.get(index)
        return exact.masked_scatter(specials.places, specials.values) if specials else exact

    def without_specials(self, index: int, result: torch.Tensor) -> torch.Tensor:
        return self._specials[index].hidden_in(result) if index in self._specials else result

    @functools.cached_property
    def legal(self) -> list[list[Comparison]]:
        """For each run in the least exact honest arithmetic, each output's errors."""
        runs = 2 if any(each.numel() < _FEW_OUTPUTS for each in self.exact) else 1
        return [self.compare(self._run_legally(run, 1)[0]) for run in range(runs)]

    @functools.cached_property
    def bounds(self) -> list[Bound]:
        """Raises InvalidInput. A listed workload's own values are always valid: its benchmark's check can judge."""
        try:
            return self._measured_bounds()
        except InvalidInput:
            if not (self.recipe.has_own_values and self._reference.workload.task.workloads):
                raise
        return [Bound(INFINITE) for _ in self.parts]

    def _measured_bounds(self) -> list[Bound]:
        """PyTorch's own result, which is no legal run of ours, must be within or near them."""
        measured = [[run[index] for run in self.legal] for index in range(len(self.parts))]
        bounds = [self._bound(index, each, each[0]) for index, each in enumerate(measured)]
        pairs = zip(bounds, self.pytorch, strict=True)
        if (
            self._precision.working
            and not self.recipe.has_own_values
            and all(is_left_to_rounding(a, b.dtype) for a, b in pairs)
        ):
            raise InvalidInput("legal rounding decides the answer")
        for index, own in enumerate(self._with_leeway(self.pytorch, bounds)):
            is_overflow = any(each.largest == INFINITE for each in (own, *measured[index]))
            if is_overflow or (bounds[index].error_ulp == INFINITE and not self.recipe.has_own_values):
                raise InvalidInput("the answer is not finite in the output's type, under some legal formula")
            if own.error_ulp > max(bounds[index].error_ulp, _LIBRARY_ULP * (not is_code(self.pytorch[index].dtype))):
                raise InvalidInput(f"PyTorch's own result errs by {own.error_ulp:.3g} ULP, which is past the bound")
            bounds[index] = self._bound(index, [*measured[index], own], own)
        return bounds

    @functools.cached_property
    def _further_legal(self) -> list[list[Comparison]]:
        runs = range(len(self.legal), len(self.legal) + _FURTHER_RUNS)
        with contextlib.suppress(OutOfMemoryError, torch.OutOfMemoryError, InvalidInput):  # then the first stands
            return [self.compare(self._run_legally(run, 1)[0]) for run in runs]
        return self.legal

    def _reconsidered(self, index: int) -> Bound:
        first = self.bounds[index]
        if is_code(self.pytorch[index].dtype):
            return first
        wider = self._bound(index, [run[index] for run in self._further_legal], self.legal[0][index])
        # A half type's margin is too narrow to leave any luck in.
        was_lucky = (1 if self._precision.working else _LUCKY_BY) * first.error_ulp < wider.error_ulp < INFINITE
        return replace(wider, telling_ulp=first.telling_ulp) if was_lucky else first

    def forget_pytorch(self, stand_ins: list[torch.Tensor]) -> None:
        """Frees PyTorch's result, for a caller who has the bounds and will not look at `to_pytorch`."""
        if self._has_borrowed:
            self._measure_own_bounds()
        self.pytorch = stand_ins

    def _run_exactly(self) -> Results:
        seen = self._reference.behaviour
        self._decisions = Decisions(compares=seen.quantises) if seen and (seen.decides or seen.quantises) else None
        return self._reference.run_exactly(self.call, self._decisions.recorded() if self._decisions else None)

    def _rms_of(self, index: int) -> float:
        """Infinities and NaN are first set aside, if the task means them."""
        exact, seen = self.exact[index], self._reference.behaviour
        if not math.isfinite(norm := float(torch.linalg.vector_norm(exact))) and (kinds := kinds_in(exact)):
            given = set().union(*map(kinds_in, self.call.inputs.tensors.values()), seen.specials if seen else ())
            self._specials[index] = specials = Specials(exact)
            # A NaN that comes of our own special values is more often an accident than the task's intent.
            is_meant = self.recipe.has_own_values or kinds <= given - (
                {"nan"} if self.recipe.special != "none" else set()
            )
            if is_meant and specials.matched_by(self.pytorch[index]).all() and not specials.places.all():
                norm = float(torch.linalg.vector_norm(exact.masked_fill_(specials.places, 0)))
        if not math.isfinite(norm):
            raise InvalidInput("the answer is not finite")
        return norm / math.sqrt(max(1, exact.numel()))

    def _compare(self, index: int, result: torch.Tensor, exact: torch.Tensor) -> Comparison:
        hidden = (self.without_specials(index, each) for each in (result, self.pytorch[index]))
        return self._kernels.compare(next(hidden), next(hidden), exact, self.rms[index])

    def _with_leeway(self, results: Sequence[torch.Tensor], bounds: list[Bound]) -> list[Comparison]:
        """What else is right is looked for only once a result is past its bound, since that takes a dozen runs."""
        found, self.expected = self.compare(results), self.exact
        past = [index for index, each in enumerate(found) if not bounds[index].admits(each)]
        gradients = [index for index in past if self.parts[index].kind == "gradient"]
        if not (gradients or (past and self._decisions)):
            return found
        room = [functools.partial(self._room, index, each) for index, each in enumerate(bounds)]
        expected = self._leeway.expected(results, room) if self._decisions else list(self.exact)
        if gradients and not self._jumps:
            self._find_jumps()
        for index in gradients:
            expected[index] = self._jumps[index].expected(results[index], expected[index])
        self.expected = expected
        moved = [self._compare(index, *pair) for index, pair in enumerate(zip(results, expected, strict=True))]
        pairs = zip(found, moved, strict=True)
        return [replace(first, error_ulp=now.error_ulp, relative_ulp=now.relative_ulp) for first, now in pairs]

    def _room(self, index: int, bound: Bound, exact: torch.Tensor) -> torch.Tensor:
        return exact.abs().clamp_(min=self.rms[index]).mul_(bound.error_ulp * facts_of(self.pytorch[index].dtype).unit)

    @functools.cached_property
    def _leeway(self) -> Leeway:
        assert self._decisions
        reference, call, decisions, specials = self._reference, self.call, self._decisions, self._specials

        def run(change: Change) -> list[torch.Tensor]:  # it must not hold this case, which holds gigabytes
            results = reference.run_exactly(call, decisions.changed(change)).values()
            return [each.nan_to_num(0, 0, 0) if index in specials else each for index, each in enumerate(results)]

        return Leeway(decisions, self.exact, [each.dtype for each in self.pytorch], run)

    def _find_jumps(self) -> None:
        gradients = [index for index, part in enumerate(self.parts) if part.kind == "gradient"]
        self._jumps = {i: Jumps(self.exact[i], self.rms[i], self.pytorch[i].dtype) for i in gradients}
        for run in range(_TIE_RUNS):
            seed = self.recipe.seed + run * len(self.call.inputs.memories)
            for sign in (1, -1):
                results = list(self._reference.run_exactly(nudged(self.call, seed, sign), is_wide=True).values())
                for index in gradients:
                    self._jumps[index].note_nudged(results[index])
            up, down = (self._run_legally(run, gain)[0] for gain in (self._tie_gain, -self._tie_gain))
            for index in gradients:
                self._jumps[index].note_opposites(up[index], down[index])

    @property
    def _tie_gain(self) -> float:
        return _HALF_TIE_GAIN if self._precision.working else _NEAR_TIE_GAIN

    def _run_legally(self, run: int, gain: float) -> tuple[list[torch.Tensor], Orders]:
        orders = Orders(self._kernels, self._reference.device, self.recipe.seed + run, gain)
        arithmetic = legal_arithmetic(self._reference.model, orders, self._legality, self._precision)
        following = self._decisions.followed(measuring=gain == 1) if self._decisions else None
        try:
            results = self._reference.run(self.call, arithmetic, following)
        except InputError as error:  # such as a matrix that is only just positive definite
            raise InvalidInput(f"legal rounding makes it fail: {error}") from None
        if _shapes_of(results) != [(part, each.shape) for part, each in zip(self.parts, self.exact, strict=True)]:
            raise InvalidInput("the output's shape depends on rounding")
        return list(results.values()), orders

    def _excuse_near_ties(self) -> None:
        """Those of an argmax or a comparison. PyTorch's own run follows no decisions, and may differ by those."""
        integers = [i for i, output in enumerate(self.pytorch) if not output.is_floating_point()]
        for run in range(_TIE_RUNS if integers else 0):
            for gain in (self._tie_gain, -self._tie_gain):
                outputs, orders = self._run_legally(run, gain)
                if not orders.used:  # nothing was rounded: ties are exact, and follow PyTorch's rule
                    return
                for i in integers:
                    for each in (outputs[i], *[self.pytorch[i]] * (not self._decisions)):
                        self.exact[i].masked_fill_(each != self.exact[i], math.nan)

    def _bound(self, index: int, legal: list[Comparison], own: Comparison) -> Bound:
        dtype, working = self.pytorch[index].dtype, self._precision.working
        return bound_for(
            self.exact[index], dtype, legal, own, working, self._legality.tf32 or self._legality.tf32_convolutions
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
