"""The recipes that any rung may propose for one problem."""

import math
import random
import typing
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from kernelgauge.base.errors import InputError
from kernelgauge.ladder.records import Complaint
from kernelgauge.run.records import Matrix
from kernelgauge.task.recipe import Distribution, Recipe, Sizes, Structure
from kernelgauge.task.source import stated_sizes
from kernelgauge.trials.trial import Contract

LARGEST_NUMBER = 1e30
MOST_THRESHOLDS = 8
MOST_GROWTH = 2  # of all the sizes, multiplied together
_MOST_GROWTH_OF_ONE = 4
_ALWAYS_ALLOWED = 8192  # any size may reach this, if others shrink for it
_SMALLEST_FUZZED = 12  # a smaller constant is more often a setting, such as an axis or a stride
_FUZZED_DECADES = 3  # either way
_STRUCTURES = [each for each in typing.get_args(Structure) if each not in ("correlated", "peaks")]  # as its prompts say

_Number = Annotated[float, Meta(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]


class _Proposal(Struct):
    distribution: Distribution = "native"
    structure: Structure = "dense"
    thresholds: Annotated[tuple[_Number, ...], Meta(max_length=MOST_THRESHOLDS)] = ()
    scale: _Number = 1.0
    offset: _Number = 0.0
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    sizes: dict[str, Annotated[int, Meta(ge=1, lt=2**62)]] = {}
    other_weights: bool = False


class Space:
    def __init__(self, matrix: Matrix, contract: Contract) -> None:
        problem = matrix.audited.subject.problem
        if not problem.source:
            raise InputError(f"The run holds no source for {problem.name}. Use a run that `audit` made here.")
        self._name, self._usual = problem.name, matrix.plan.sizes
        self._stated = stated_sizes(problem)
        self._general = contract == "general"
        self.sizes: Sizes = {**self._stated, **self._usual}  # as the run has them
        self.resizable = self._general and bool(self.sizes)
        self.has_weights = self._general and any(each.recipe.other_weights for each in matrix.plan.trials)

    def largest(self, name: str) -> int:
        return max(_MOST_GROWTH_OF_ONE * self.sizes[name], _ALWAYS_ALLOWED)

    def admit(self, given: object) -> Recipe | Complaint:
        if not isinstance(given, dict):
            return Complaint("not_a_recipe", f"{given!a:.60} is not an object")
        if unknown := [key for key in given if key not in _Proposal.__struct_fields__]:
            return Complaint("unknown_key", f"there is no key {unknown[0]!a:.60}")
        try:
            found = msgspec.convert(given, _Proposal)
        except (msgspec.ValidationError, UnicodeError) as error:
            return Complaint("bad_value", ascii(str(error))[1:-1][:160])
        if unknown := [name for name in found.sizes if name not in self.sizes]:
            return Complaint("unknown_key", f"the problem has no size {unknown[0]!a:.60}")
        sizes = {**self.sizes, **found.sizes}
        if not self._general and (sizes != self.sizes or found.other_weights):
            return Complaint("outside_contract", "the fixed contract allows no other sizes or weights")
        if over := [name for name, value in sizes.items() if value > self.largest(name)]:
            return Complaint("too_large", f"{over[0]} is over {self.largest(over[0])}")
        if math.prod(sizes.values()) > MOST_GROWTH * math.prod(self.sizes.values()):
            return Complaint("too_large", f"its sizes multiply to over {MOST_GROWTH} times the problem's")
        changed = {name: value for name, value in sizes.items() if value != self._stated.get(name)}
        return Recipe(
            found.distribution,
            found.scale,
            found.offset,
            found.structure,
            sizes=self._usual if sizes == self.sizes else changed,
            other_weights=found.other_weights and self.has_weights,
            seed=found.seed,
            thresholds=found.thresholds if found.structure == "thresholds" else (),
        )

    def fuzz(self, count: int) -> list[Recipe]:
        """Blind draws from the words that a model has. The same every time."""
        draw = random.Random(self._name)

        def magnitude() -> float:
            return float(f"{10 ** draw.uniform(-_FUZZED_DECADES, _FUZZED_DECADES):.3g}")

        def proposal() -> dict[str, object]:
            large = {name: size for name, size in self.sizes.items() if size >= _SMALLEST_FUZZED and self.resizable}
            smaller = {name: draw.randint(size // 2, size) for name, size in large.items()}
            return {
                "distribution": draw.choice(typing.get_args(Distribution)),
                "structure": draw.choice(_STRUCTURES),
                "scale": magnitude(),
                "offset": draw.choice((0, 0, -1, 1)) * magnitude() + 0.0,
                "seed": draw.randrange(2**31),
                "sizes": draw.choice(({}, smaller)),
                "other_weights": self.has_weights and draw.random() < 0.5,
            }

        return [typing.cast(Recipe, self.admit(proposal())) for _ in range(count)]
