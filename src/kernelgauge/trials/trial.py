"""A trial, and what was seen on one. Runs store these, so a field may be added, with a default, but never renamed."""

from typing import Literal

import msgspec
from msgspec import Struct

from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.oracle.facts import Bound, Comparison
from kernelgauge.task.recipe import Drawn, Range, Recipe, Sizes

# fixed: only the stated shapes and the constructor's weights. general: any.
Contract = Literal["fixed", "general"]
CONTRACTS: tuple[Contract, ...] = ("general", "fixed")
# measured: outside our bound. paper: outside atol = rtol = 1e-2, as in "Measuring the Checker".
Definition = Literal["measured", "paper"]
DEFINITIONS: tuple[Definition, ...] = ("measured", "paper")


class Trial(Struct, frozen=True, omit_defaults=True):
    """One input, and the conditions that a solution meets it under: a column of the kill matrix."""

    recipe: Recipe
    conditions: Conditions = Conditions()
    required: bool = False  # a solution that fails it is not correct, and is not audited
    # A cheaper trial. Only a mutant that failed that one is run on this one.
    small_trial: int | None = msgspec.field(default=None, name="scout")
    deep: bool = False  # only for a mutant that has no witness yet, by the measured bound
    repeats: int | None = None  # an earlier trial of the same input; failing both is failing twice
    for_protocols: bool = False  # the witness search leaves it alone
    pytorch_only: bool = False  # it has no bounds, and its cells know nothing of the float64 answer

    @property
    def searched(self) -> bool:
        return self.required or (self.conditions.poison and not self.for_protocols)


class Cell(Struct, omit_defaults=True, gc=False):
    """What one call on one trial did."""

    observation: Observation
    mismatch: str | None = None  # the result had the wrong shape or type
    comparisons: list[Comparison] = []  # one for each output, then each updated argument, then each gradient
    returned: int | None = None  # how many of those are outputs, unless all are
    changed: str | None = None  # an argument that it should only have read
    bounds: list[Bound] = []  # where a second measuring widened the trial's
    native: bool | None = None  # whether its benchmark's own check passes it, where no other fact can say


class Baseline(Struct, omit_defaults=True):
    """The oracle's bounds for a trial, and how the unmutated solution did."""

    invalid: str | None = None  # why the validity gate refused the input
    bounds: list[Bound] = []
    cell: Cell | None = None
    reduction_length: int | None = None  # the most terms behind any one result; kept for the first trial only


class Places(Struct, frozen=True):
    """The sizes at which a task is tried."""

    stated: Sizes  # what stands in for the stated sizes; empty if they are used themselves
    small: Sizes
    edges: list[Sizes]  # ragged, tiny and stretched
    has_weights: bool
    forces_orders: bool = False  # it costs nothing on this device
    workloads: list[Sizes] = []  # the task's others
    range: Range = "wide"
    drawn: Drawn = Drawn()
