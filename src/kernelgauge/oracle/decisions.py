"""The steps at which a reference decides something, so that a tiny error can change its answer by a lot.

A rounding picks a code; a top-k or a sort picks places; a factorisation picks signs. The exact run's decisions are
recorded. A legal run follows them, and so measures only how far off the values behind each one may be.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from kernelgauge.compat.dispatch import EagerDispatchMode, arguments_by_name
from kernelgauge.task.numbers import is_code

Kind = Literal["rounding", "places", "signs"]

_ROUNDINGS = {"round", "floor", "ceil", "trunc", "bucketize"}
_COMPARISONS = {"lt", "le", "gt", "ge"}
_VECTORS = {"linalg_qr": 0, "_linalg_eigh": 1, "_linalg_svd": 0}  # which result has a column for each free sign
_LEAST_ERROR = 16 * 2.0**-24
_HALF_ERROR = 2.0**-12  # past this, an error comes from a half type, and varies less from one kernel to another
_MARGIN, _HALF_MARGIN = 8, 3
_SCALES_WITH_VALUE = 4


def decision_in(func: Any, args: Any, kwargs: dict[str, Any], *, compares: bool = False) -> tuple[Kind, int] | None:
    """Its kind, and the place of the argument that it goes by."""
    name = func.overloadpacket.__name__
    if not args or not isinstance(args[0], Tensor) or "out" in kwargs or "values" in kwargs or not args[0].numel():
        return None
    if name in ("topk", "sort") and args[0].dim():
        return "places", 0
    if name in _VECTORS:
        return "signs", 0
    if name == "copy_" and isinstance(args[1], Tensor) and _is_rounded(args[1].dtype, args[0].dtype):
        return "rounding", 1
    if name == "_to_copy" and _is_rounded(args[0].dtype, kwargs.get("dtype") or args[0].dtype):
        return "rounding", 0
    rounds = name.rstrip("_") in _ROUNDINGS or (compares and name in _COMPARISONS)
    return ("rounding", 0) if rounds and not is_code(args[0].dtype) else None


def _is_rounded(source: torch.dtype, target: torch.dtype) -> bool:
    return not is_code(source) and is_code(target) and target != torch.bool


@dataclass
class Decision:
    kind: Kind
    basis: Tensor  # the exact values that it goes by
    made: Tensor  # the codes, the places, or the vectors
    given: dict[str, Any]  # the operator's other arguments
    is_settled: bool = False  # it only restates an earlier one
    error: float = 0.0  # the most that a legal run's basis is off by, as a share of each value or of `floor`
    floor: float = 0.0

    @property
    def reach(self) -> Tensor:
        """How far from each value an honest kernel's may be."""
        margin = _HALF_MARGIN if self.error > _HALF_ERROR else _MARGIN
        share = max(_LEAST_ERROR, margin * self.error) if self.error else 0
        return self.basis.double().abs().nan_to_num(0, 0, 0).clamp_(min=self.floor).mul_(share)

    def measure(self, legal: Tensor) -> None:
        if self.is_settled or legal.shape != self.basis.shape or not legal.is_floating_point():
            return
        sizes = self.basis.abs().nan_to_num_(0, 0, 0)
        errors, rms = (legal - self.basis).abs_().nan_to_num_(0, 0, 0), float(sizes.square().mean().sqrt())
        floored, relative = (float((errors / sizes.clamp(min=each)).max()) for each in (rms + 1e-300, 1e-30))
        self.floor = max(self.floor, 0 if relative <= _SCALES_WITH_VALUE * floored else rms)
        self.error = max(self.error, floored if self.floor else relative)


# In place of a decision: other values to go by, if it is a rounding; else the places, or the vectors to follow.
Change = Callable[[int, Decision], Tensor | None]


class Decisions:
    """Those of one call. Each of its modes goes inside the one that does the arithmetic."""

    def __init__(self, *, compares: bool) -> None:
        """`compares`: a comparison counts as a rounding, since some quantisers are made of those."""
        self.made: list[Decision] = []
        self.compares = compares

    def recorded(self) -> "_Deciding":
        return _Recording(self)

    def followed(self, *, measuring: bool) -> "_Deciding":
        return _Following(self, measuring)

    def changed(self, change: Change) -> "_Deciding":
        return _Changing(self, change)


class _Deciding(EagerDispatchMode):
    def __init__(self, decisions: Decisions) -> None:
        super().__init__()
        self._decisions, self._count = decisions, 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not (found := decision_in(func, args, kwargs, compares=self._decisions.compares)):
            return func(*args, **kwargs)
        self._count += 1
        return self._decide(func, list(args), kwargs, *found)

    def _decide(self, func: Any, args: list[Any], kwargs: dict[str, Any], kind: Kind, place: int) -> Any:
        raise NotImplementedError

    def _recorded(self, kind: Kind, basis: Tensor) -> Decision | None:
        """None if this run has taken another path."""
        found = self._decisions.made[self._count - 1 : self._count]
        return next((each for each in found if (each.kind, each.basis.shape) == (kind, basis.shape)), None)


class _Recording(_Deciding):
    def _decide(self, func: Any, args: list[Any], kwargs: dict[str, Any], kind: Kind, place: int) -> Any:
        basis, made = args[place].clone(), self._decisions.made
        given = {name: each for name, each in arguments_by_name(func, tuple(args), kwargs).items() if name != "self"}
        if "sorted" in given:  # so that each place has a rank
            args, kwargs = args[:1], given | {"sorted": True}
        result = func(*args, **kwargs)
        outcome = result if kind == "rounding" else result[_VECTORS.get(func.overloadpacket.__name__, 1)]
        # Such as the cast of codes that were rounded before, with an offset. A legal run's noise must not reach it.
        is_settled = (
            kind == "rounding" and any(each.kind == kind for each in made) and bool((basis == basis.round()).all())
        )
        made.append(Decision(kind, basis, outcome.clone(), given if kind == "places" else {}, is_settled))
        if isinstance(given.get("other"), Tensor) and given["other"].is_floating_point():
            made[-1].error = 2.0**-24  # what it is compared with may be off too
        return result


class _Following(_Deciding):
    def __init__(self, decisions: Decisions, measuring: bool) -> None:
        super().__init__(decisions)
        self._measuring = measuring

    def _decide(self, func: Any, args: list[Any], kwargs: dict[str, Any], kind: Kind, place: int) -> Any:
        if not (decision := self._recorded(kind, args[place])):
            return func(*args, **kwargs)
        if self._measuring:
            with torch._C._DisableTorchDispatch():
                decision.measure(args[place])
        if kind == "rounding":
            return func(*args, **kwargs).copy_(decision.made)
        return _as_made(func, args, kwargs, decision, decision.made)


class _Changing(_Deciding):
    def __init__(self, decisions: Decisions, change: Change) -> None:
        super().__init__(decisions)
        self._change = change

    def _decide(self, func: Any, args: list[Any], kwargs: dict[str, Any], kind: Kind, place: int) -> Any:
        if not (decision := self._recorded(kind, args[place])):
            return func(*args, **kwargs)
        with torch._C._DisableTorchDispatch():
            change = self._change(self._count - 1, decision)
        if kind != "rounding":
            unmoved = kind == "signs" or torch.equal(args[0], decision.basis)  # or an earlier change has a say in it
            made = decision.made if change is None and unmoved else change
            return func(*args, **kwargs) if made is None else _as_made(func, args, kwargs, decision, made)
        if change is not None:
            # No further than they go now, since what comes before it is often a clamp.
            finite = args[place].nan_to_num(0, math.inf, -math.inf)
            moved = (
                (args[place] + change).clamp_(finite.min(), finite.max())
                if finite.min() < finite.max()
                else args[place] + change
            )
            args[place] = args[place].copy_(moved) if func._schema.is_mutable and not place else moved
        return func(*args, **kwargs)


def _as_made(func: Any, args: list[Any], kwargs: dict[str, Any], decision: Decision, made: Tensor) -> Any:
    if decision.kind == "places":
        return args[0].gather(decision.given["dim"], made), made.clone()
    results, name = list(func(*args, **kwargs)), func.overloadpacket.__name__
    if (vectors := results[_VECTORS[name]]).numel() and vectors.shape == made.shape:
        with torch._C._DisableTorchDispatch():
            signs = torch.where((vectors * made).sum(-2, True) < 0, -1, 1)
            vectors.mul_(signs)
            if name != "_linalg_eigh":  # the other factor's rows go with them
                count = min(signs.shape[-1], results[-1].shape[-2])
                results[-1][..., :count, :] *= signs.mT[..., :count, :]
    return tuple(results)
