"""Solutions that share a seed meet the same inputs, so the judge works out each answer once for all of them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from kernelgauge.oracle.case import Case, make_case
from kernelgauge.oracle.facts import Bound, Legality
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.reference import InvalidInput, Reference
from kernelgauge.task.recipe import Recipe

T = TypeVar("T")


@dataclass
class _Kept:
    references: dict[bytes, Reference] = field(default_factory=dict)
    cases: dict[bytes, Case] = field(default_factory=dict)
    bounds: dict[bytes, list[Bound]] = field(default_factory=dict)  # of those that are too large to keep whole
    refusals: dict[bytes, str] = field(default_factory=dict)
    times: dict[bytes, Any] = field(default_factory=dict)  # the reference's
    size_bytes: int = 0


class Answers:
    """Nothing that a solution did is kept: a case is put away before it meets one, and each gets a copy."""

    def __init__(self, room_bytes: int) -> None:
        self._room_bytes = room_bytes
        self._groups: dict[int, _Kept] = {}
        self._kept, self._keeps = _Kept(), False

    @property
    def size_bytes(self) -> int:
        return sum(each.size_bytes for each in self._groups.values())

    def begin(self, group: int, has_company: bool) -> None:
        self._kept, self._keeps = self._groups.setdefault(group, _Kept()), has_company

    def keep_only(self, groups: list[int]) -> None:
        self._groups = {group: kept for group, kept in self._groups.items() if group in groups}
        self._kept, self._keeps = _Kept(), False

    def reference(self, key: bytes, make: Callable[[], Reference]) -> Reference:
        if not (reference := self._kept.references.get(key)):
            reference = make()
            if self._takes(sum(each.nbytes for each in reference.weights)):
                self._kept.references[key] = reference
        return reference

    def case(
        self, reference: Reference, recipe: Recipe, kernels: Kernels, legality: Legality, usual: list[Bound]
    ) -> Case:
        """With its bounds, which may be the `usual` ones. Raises InvalidInput."""
        key, kept = msgspec.json.encode([recipe, legality, usual]), self._kept
        if key in kept.refusals:
            raise InvalidInput(kept.refusals[key])
        if key in kept.cases:
            return copy.copy(kept.cases[key])
        try:
            case = make_case(reference, recipe, kernels, legality)
            if usual:
                case.borrow(usual)
            if key in kept.bounds:
                case.bounds = kept.bounds[key]
            bounds = case.bounds
        except InvalidInput as refusal:
            kept.refusals |= {key: str(refusal)} if self._keeps else {}
            raise
        if self._keeps and case.is_settled:
            if reference in kept.references.values() and self._takes(case.size_bytes):
                kept.cases[key] = copy.copy(case)
            else:
                kept.bounds[key] = bounds
        return case

    def timed(self, key: list[object], measure: Callable[[], T]) -> T:
        """So the solutions of a group are all held against the same time."""
        if (name := msgspec.json.encode(key)) not in self._kept.times:
            self._kept.times[name] = measure()
        return self._kept.times[name]  # type: ignore[no-any-return]

    def has_room_for(self, case: Case) -> bool:
        return case.is_settled and case.size_bytes <= self._free_bytes

    @property
    def _free_bytes(self) -> int:
        return self._room_bytes - self.size_bytes

    def _takes(self, size_bytes: int) -> bool:
        """Nothing makes way for it: each solution asks in the same order, so what went would be wanted next."""
        fits = self._keeps and size_bytes <= self._free_bytes
        self._kept.size_bytes += size_bytes * fits
        return fits
