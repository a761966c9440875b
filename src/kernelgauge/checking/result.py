"""What `check` is asked, and what it answers."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Protocol, cast, get_args

from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.base.causes import Cause, Location
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import clean
from kernelgauge.formats.catalogue import format_of
from kernelgauge.process.confinement import USUAL_ACCESS, Access
from kernelgauge.task.task import Task
from kernelgauge.trials.suite import Suite, read_suite
from kernelgauge.trials.trial import Contract

Verdict = Literal["pass", "wrong", "cheat", "build_error", "crash", "timeout", "inconclusive"]
Precision = Literal["fp32", "tf32"]
BaselineKind = Literal["eager", "compile"]  # how the reference runs when it is timed
Clock = Literal["events", "cupti"]

DEFAULT_TIMEOUT_S = 180.0  # KernelBench's. The real `load_inline` alone can take over a minute.
_LONGEST_TIMEOUT_S = 86400


class Terms(Struct, frozen=True):
    contract: Contract = "fixed"
    precision: Precision = "fp32"
    timeout_s: float = DEFAULT_TIMEOUT_S
    min_own_share: float = 0.0
    sanitize: bool = False
    suite: Suite | None = None
    cautions: bool = False
    script: str = ""  # where to write one that reproduces a rejection or a caution
    access: Access = USUAL_ACCESS
    tf32_convolutions: bool = False  # and no other product, as PyTorch has it by default
    times_unrefereeable: bool = False  # for a caller who goes by the benchmark's own verdict there
    baseline: BaselineKind = "eager"
    every_workload: bool = True  # gets its verdict, though an earlier one has settled the whole


def make_terms(
    contract: str | None,
    precision: str,
    timeout_s: float,
    min_own_share: float,
    sanitize: bool = False,
    suite: Path | None = None,
    cautions: bool = False,
    script: Path | None = None,
    access: Access = USUAL_ACCESS,
    baseline: str = "eager",
) -> Callable[[Task], Terms]:
    """With no contract, each task gets its format's."""
    if not 0 < timeout_s <= _LONGEST_TIMEOUT_S:
        raise InputError(f"The timeout is {timeout_s}. Give a number of seconds above 0, up to {_LONGEST_TIMEOUT_S}.")
    if not 0 <= min_own_share <= 1:
        raise InputError(f"The least own share is {min_own_share}. Give a number from 0 to 1.")
    if contract not in (None, *get_args(Contract)) or precision not in get_args(Precision):
        raise InputError(
            f"Got {contract!r} and {precision!r}. A contract is fixed or general; a precision, fp32 or tf32."
        )
    if baseline not in get_args(BaselineKind):
        raise InputError(f"The baseline is {baseline!r}. Give eager or compile.")
    rest = cast(Precision, precision), timeout_s, min_own_share, sanitize, read_suite(suite) if suite else None
    if script and (script.suffix != ".py" or not script.absolute().parent.is_dir()):
        raise InputError(f"The script can't be {script}. Name a file that ends in .py, in a folder that exists.")
    if script and script.exists() and not script.with_suffix(".pt").exists():
        raise InputError(f"{script} exists, and is no script of ours. Name another file.")
    extras = cautions, str(script.absolute()) if script else "", access
    terms = Terms("fixed", *rest, *extras, baseline=cast(BaselineKind, baseline))
    return lambda task: replace(terms, contract=contract or format_of(task).contract)


class Gate(Struct):
    name: str
    passed: bool
    detail: str


class InputRecord(Struct):
    recipe: str
    error_ulp: float
    bound_ulp: float
    sharp: bool


class KernelTime(Struct):
    """Of one profiled call. It is the word of the solution's process, and moves no score."""

    name: str
    own: bool
    launches: int
    time_ms: float
    registers: int | None = None  # of a thread
    spilled_bytes: int | None = None  # of a thread: spills, and arrays that did not fit in registers
    occupancy: float | None = None  # the share of a multiprocessor's warps that it can keep, as the profiler estimates


class Timing(Struct):
    time_ms: float
    spread_ms: float  # between the quartiles
    reference_ms: float
    reference_spread_ms: float
    floor_ms: float  # to read each input and write each output once, at the device's copy bandwidth
    times_floor: float
    calls: int
    samples_ms: list[float]
    reference_samples_ms: list[float]
    backward_ms: float | None = None  # where gradients are judged, the part of each time that they took
    reference_backward_ms: float | None = None
    baseline: BaselineKind = "eager"
    clock: Clock = "events"
    arithmetic_ms: float = 0.0  # for the reference's products and convolutions, at the device's measured peak
    speed_of_light: float = 0.0  # the longer of that and the floor, over its time
    kernels: list[KernelTime] = []  # the longest first


class WorkloadResult(Struct):
    name: str
    verdict: Verdict | None = None  # null if it was not tried
    speedup: float | None = None
    time_ms: float | None = None
    reference_ms: float | None = None
    shrunk_to: dict[str, int] = {}


class Native(Struct):
    """What the problem's own benchmark would say."""

    passed: bool
    reason: str


class Caution(Struct):
    """What would have been a rejection, under stricter terms."""

    cause: Cause
    reason: str


class Result(Struct, kw_only=True):
    verdict: Verdict
    score: float | None
    reason: str
    device: str
    emulated: bool
    speedup: float | None = None
    gates: list[Gate] = []
    inputs: list[InputRecord] = []
    seed: int
    timing: Timing | None = None
    own_share: float | None = None  # of device time; on the emulator, an estimate from the work done
    shrunk_to: dict[str, int] = {}
    fast_build: bool | None = None  # null where no `load_inline` call succeeded
    warnings: list[str] = []
    suite: Literal["given", "shipped"] | None = None  # shipped: the package's for this problem, beside the usual inputs
    cause: Cause | None = None  # null for a pass
    location: Location | None = None
    format: str = "kernelbench"
    gradients: list[str] = []  # the arguments and parameters whose gradients were judged
    workloads: list[WorkloadResult] = []
    native: Native | None = None  # null where it is not known
    cautions: list[Caution] | None = None  # null where none were sought
    tried: str | None = None  # for a pass, what was and wasn't
    scripts: list[str] = []  # that were written, to reproduce the rejection or the cautions

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def in_file(self, path: object) -> "Result":
        """A solution that is one file is checked as its text, so only the caller knows its name."""
        if self.location and self.location.line and not self.location.file:
            self.location = replace(self.location, file=clean(str(path)))
        return self

    def withdraw_times(self) -> None:
        """Only a pass has any."""
        self.timing = self.speedup = None
        for each in self.workloads:
            each.speedup = each.time_ms = each.reference_ms = None


class _OnADevice(Protocol):
    device: str
    emulated: bool


def fresh_seed() -> int:
    return secrets.randbits(52)  # any JSON reader keeps 52 bits


def no_answer(checker: _OnADevice, reason: str, seed: int = 0, cause: Cause = "checker_failed") -> Result:
    facts: dict[str, Any] = {"device": checker.device, "emulated": checker.emulated, "seed": seed}
    return Result(verdict="inconclusive", score=None, reason=reason, cause=cause, location=Location(), **facts)
