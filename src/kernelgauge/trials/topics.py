"""What a check may try beyond its usual trials. Its terms decide whether a failure there rejects, or is a caution."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec

from kernelgauge.base.causes import Cause
from kernelgauge.task.recipe import Range, Recipe, Shapes
from kernelgauge.trials.plan import CheckPlan
from kernelgauge.trials.trial import Contract, Trial


class Topic(NamedTuple):
    name: str  # as a pass lists it
    trials: Callable[[CheckPlan], list[Trial]]
    rejects: bool = False
    may_stray: bool = False  # a kernel that is not written for it may, so it is tried only on the emulator
    refusals: tuple[Cause, ...] = ()  # failures that are an honest answer, since nobody could miss them
    is_usual: bool = False  # under these terms, its trials are among the usual ones


SHAPES = "other shapes"
_RAISING: tuple[Cause, ...] = ("raised",)


def topics_for(shapes: Shapes, contract: Contract, within: Range) -> list[Topic]:
    general = contract == "general"
    strides = _of(Recipe("normal", layout="gapped"), Recipe("normal", layout="transposed"))
    shifted = _of(Recipe("normal", layout="shifted"))
    lengths = [
        Topic("short lengths", _of(Recipe(special="short")), True, refusals=_RAISING),
        Topic("short lengths", _of(Recipe(special="uneven")), general, may_stray=True, refusals=_RAISING),
        Topic("empty lengths", _of(Recipe(special="empty")), general, may_stray=True, refusals=_RAISING),
    ]
    masks = _of(*(Recipe(special="hidden", draw=number) for _, number in shapes.drawn.masks))
    return [
        Topic("far larger and smaller values", _wide, is_usual=within == "wide"),
        *[Topic("other weights", _other_weights, is_usual=general)] * shapes.has_weights,
        Topic(SHAPES, _other_shapes, may_stray=True, is_usual=general),
        Topic("other strides", strides, general, refusals=_RAISING),
        *lengths * shapes.takes_integers,
        *[Topic("masks that hide a row", masks, True)] * bool(shapes.drawn.masks),
        Topic("sentinels and infinities", _of(Recipe(special="sentinels")), general, may_stray=True),
        # The reference would take these, but nothing shows that its author meant it to.
        Topic("sentinels and infinities", _of(Recipe(special="implied")), may_stray=True, refusals=_RAISING),
        # A vector load faults there. Nearly every fast kernel has one, and PyTorch's allocator aligns what it makes.
        *[Topic("other alignments", shifted, True, may_stray=True, refusals=("raised", "device_error"))] * general,
        Topic("other alignments", shifted, may_stray=True, refusals=_RAISING),
    ]


def _of(*recipes: Recipe) -> Callable[[CheckPlan], list[Trial]]:
    return lambda plan: plan.varied(recipes)


def _wide(plan: CheckPlan) -> list[Trial]:
    wide = replace(plan, places=msgspec.structs.replace(plan.places, range="wide"))
    return [each for each in wide.values() if each.recipe.is_wide]


def _other_weights(plan: CheckPlan) -> list[Trial]:
    trials = replace(plan, contract="general").elsewhere()
    return [each for each in trials if each.recipe.other_weights and each.recipe.sizes == plan.places.stated]


def _other_shapes(plan: CheckPlan) -> list[Trial]:
    """With the same weights and range as the usual trials, so that a failure is the shape's."""
    trials = [each for each in replace(plan, contract="general").elsewhere() if each.recipe.sizes != plan.places.stated]
    return [each for each in trials if not each.recipe.other_weights]
