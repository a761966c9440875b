"""What the judge and the runner tell the process between them."""

from typing import Any, Literal

from msgspec import Struct

from kernelgauge.checking.result import InputRecord
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.task.recipe import Sizes

# timed: as fast as it goes. profiled: to see whose kernels run. guarded: with bands, delays and forced orders.
Manner = Literal["timed", "profiled", "guarded"]


class Slot(Struct, frozen=True):
    """A tensor's place in the memory that judge and runner share."""

    offset_bytes: int
    size_bytes: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Layout(Struct):
    size_bytes: int
    inputs: list[Slot | None]  # None where the argument is no tensor
    outputs: list[Slot]


class Staged(Struct):
    """An input that is ready in shared memory. Of this, the runner is given the layout and the plain arguments."""

    layout: Layout
    plain_arguments: list[Any]
    sharp: bool
    has_integer_output: bool
    reference_ms: float | None = None
    overhead_ms: float = 0
    crowded: bool = False  # the device can't hold the judge's working memory and the solution's at once


class Weights(Struct):
    """How to construct the solution's model."""

    sizes: Sizes
    seed: int | None = None  # None for the constructor's own
    constants: list[tuple[str, float, int]] = []


class Call(Struct):
    plain_arguments: list[Any]
    conditions: Conditions
    manner: Manner
    run_ahead: bool = True


class CallReport(Struct):
    """The runner's word, which the solution could forge. Nothing in it can turn a wrong output into a pass."""

    observation: Observation
    mismatch: str | None = None
    late: bool = False
    tampered: str | None = None
    time_ms: float | None = None
    own_share: float | None = None
    fast_build: bool | None = None
    uses_triton: bool = False
    padded: bool = False  # an interpreted kernel that reduces had lanes masked off


class Judgement(Struct):
    record: InputRecord
    inputs_changed: bool
    stray_writes: bool
    # Whether the output is nearer than zeros, a constant or a lower precision get. None if the input can't show that.
    telling: bool | None = None
    unwritten: bool = False
    fault: str | None = None
