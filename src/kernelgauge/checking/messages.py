"""What the workers of a check are asked, and what they answer."""

from typing import Literal, Protocol

from msgspec import Struct

from kernelgauge.base.causes import Cause, Location
from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.checking.result import BaselineKind, Clock, InputRecord, KernelTime
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.sightings import Kind
from kernelgauge.oracle.facts import Bound, Legality
from kernelgauge.process.wire import Descriptor
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Recipe, Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Cell

# timed: as fast as it goes. profiled: to see whose kernels run. guarded: with bands, delays and forced orders.
Manner = Literal["timed", "profiled", "guarded"]


class Span(Struct, frozen=True):
    """Of the memory that judge and runner share."""

    offset_bytes: int
    size_bytes: int


class Slot(Struct, frozen=True):
    """Where a result goes."""

    span: Span
    dtype: str
    shape: tuple[int, ...]


class Layout(Struct):
    size_bytes: int
    inputs: list[Span]
    results: list[Slot]


class Weights(Struct):
    """How to construct the solution's model."""

    sizes: Sizes
    seed: int | None = None  # None for the constructor's own
    constants: list[tuple[str, float, int]] = []


class Times(Struct):
    whole_ms: float
    backward_ms: float | None = None  # of that


# The GPU idles for so long before a call, while the host queues its launches. A process that has just been woken
# needs several times as long for them as one that repeats a call.
HEAD_START_MS, SHORT_HEAD_START_MS = 1.0, 0.15
LONGEST_REPEATED_MS = 100


class Repeated(Struct):
    """The median of many calls on one input."""

    time_ms: float
    events_ms: float  # as single calls are timed
    clock: Clock


class Staged(Struct):
    """A trial whose answer is ready. The runner is given its layout, its weights and its calls."""

    layout: Layout
    weights: Weights
    calls: list[bytes]  # each without its tensors' values. Only the last is judged.
    carries_state: bool
    gradients: list[str]
    sharp: bool
    moved_bytes: tuple[int, int]  # the least that a call reads, and writes
    bytes_per_ms: float  # the device's copy bandwidth
    arithmetic_ms: float = 0
    reference: Times | None = None
    overhead_ms: float = 0
    repeats: int = 1  # of the whole trial, where it is judged by distribution
    remark: str = ""  # on its inputs
    crowded: bool = False  # the device can't hold the judge's working memory and the solution's at once


class Order(Struct):
    """For the runner."""

    call: bytes
    conditions: Conditions
    manner: Manner
    bytes_per_ms: float  # the runner measures nothing as it starts, since another solution may be on the clock
    run_ahead: bool = True
    turn: int = 0  # among those repeats, for its random numbers
    watched: bool = False  # on the emulator, to find the access behind a rejection
    repeated_for_ms: float = 0  # what a call is expected to take, if it is first to be made many times


class Clue(Struct):
    """An access that a watched call made wrongly."""

    kind: Kind
    words: str
    location: Location


class CallReport(Struct):
    """The runner's word, which the solution could forge. Nothing in it can turn a wrong output into a pass."""

    observation: Observation
    mismatch: str | None = None
    mismatched: tuple[str, str] | None = None  # the kind and the name of the result that it is about
    only_in_type: bool = False  # which some benchmarks allow
    late: bool = False
    tampered: str | None = None
    times: Times | None = None
    repeated: Repeated | None = None
    own_share: float | None = None
    busy_ms: float | None = None  # where it was profiled
    kernels: list[KernelTime] = []
    fast_build: bool | None = None
    uses_triton: bool = False
    padded: bool = False  # an interpreted kernel that reduces had lanes masked off
    backward_passes: list[str] = []  # that it brings, by name
    raised_at: Location | None = None
    clues: list[Clue] = []


class Explanation(Struct):
    """Of a result that is past its bound."""

    cause: Cause
    words: str
    argument: str | None = None


class Judgement(Struct):
    cell: Cell
    bounds: list[Bound]
    record: InputRecord
    # Whether the output is nearer than zeros, a constant or a lower precision get. None if the input can't show that.
    telling: bool | None = None
    told_gradients: list[str] = []  # those of which the input shows as much
    explanation: Explanation | None = None
    native_complaint: str | None = None  # empty for none; None if it was not asked for, or is not known


class BuilderCalls(Protocol):
    def build(self, extension: Extension, target: Target) -> Built: ...
    def shapes(self, task: Task, level: int, stand_ins: bool, others: bool) -> Shapes: ...
    def in_whole_tiles(self, task: Task, sizes: Sizes, tilings: list[list[int]]) -> list[Sizes]: ...


class JudgeCalls(Protocol):
    def start(self) -> tuple[str, Target]: ...
    def begin(self, group: int, has_company: bool) -> None: ...
    def prepare(
        self, task: Task, recipe: Recipe, legality: Legality, timed: BaselineKind | None, sampled: bool
    ) -> Staged | str: ...
    def work_out(self, task: Task, recipe: Recipe, legality: Legality) -> bool: ...
    def share(self, layout: Layout) -> Descriptor: ...
    def vacate(self) -> None: ...
    def stage(self, turn: int, timed: bool) -> None: ...
    def wait_for_a_turn(self) -> None: ...
    def judge(self, label: str, seen: Observation, weight_marks: dict[str, float], natively: bool) -> Judgement: ...
    def repeat(self, baseline: BaselineKind, expected_ms: float) -> Repeated: ...
    def draws_otherwise(self) -> bool: ...
    def write_script(self, path: str, solution: Solution, reason: str, tf32: bool) -> str | None: ...
    def release(self, waiting: list[int]) -> None: ...


class RunnerCalls(Protocol):
    def start(self) -> None: ...
    def compile_ahead(self, solution: Solution, task: Task, tf32: bool, arch: str, seconds: float) -> bytes: ...
    def take_compiled(self, path: str) -> None: ...
    def load(self, solution: Solution, task: Task, sizes: Sizes, legality: Legality) -> str | None: ...
    def construct(self, task: Task, weights: Weights, forget_calls: bool) -> dict[str, float]: ...
    def warm_libraries(self) -> None: ...
    def attach(self, memory: Descriptor, layout: Layout) -> None: ...
    def give_up_memory(self) -> None: ...
    def take_back_memory(self) -> None: ...
    def strays_at(self, task: Task, sizes: Sizes) -> str | None: ...
    def call(self, order: Order) -> CallReport: ...
