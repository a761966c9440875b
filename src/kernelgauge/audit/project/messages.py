"""What an audit and its pytest workers say to each other."""

from typing import Literal, Protocol

from msgspec import Struct

from kernelgauge.build.artifacts import Extension
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.run.records import Setting
from kernelgauge.run.tested import Test, Variation
from kernelgauge.trials.trial import Baseline, Cell


class Project(Struct):
    """It may list thousands of files, so it reaches the workers through their scratch folder."""

    files: dict[str, str]  # the real path of each audited file, by its name in the run
    arguments: list[str]  # pytest's
    device: DeviceKind
    screens: bool  # every launch is first tried on the emulator


class Collected(Struct):
    setting: Setting
    memory_bytes: int
    tests: list[str]
    stamp: str
    errors: dict[str, str]  # pytest's output, for each file that it could not collect


class Tried(Struct):
    """A test, on the original."""

    test: Test | None = None
    left_out: str | None = None  # why
    output: str = ""  # pytest's
    extensions: dict[str, Extension] = {}  # that it calls, by the key of `Test.kernels`
    elsewhere: list[str] = []  # where it launches kernels that are not audited


class Input(Struct, frozen=True):
    test: str
    timeout_s: float
    seconds: float | None = None  # these two: of the test as it is, once they are known
    effort: float = 0
    variation: Variation | None = None


class KernelChange(Struct, tag=True):
    file: str
    line: int  # of its `def`
    source: str  # from there on


class HostChange(Struct, tag=True):
    file: str
    line: int  # the first that differs
    before: str  # these two: the whole file
    after: str


class ExtensionChange(Struct, tag=True):
    extension: Extension
    cuda: str
    traps: bool = False  # on purpose, so no GPU may run it


Change = KernelChange | HostChange | ExtensionChange


class Met(Struct):
    """A mutant, on some inputs in turn."""

    ending: Literal["ran", "not_compiled", "crashing"] = "ran"
    detail: str = ""
    attempts: list[list[Cell]] = []  # up to the first test that fails it. None for a variation that is unsafe.
    differs: bool = False  # from the original, by as much as a bit
    differs_in: str | None = None  # past the bound
    needs: dict[str, float] = {}
    same_code: bool = False  # as the original, in all that it launched
    digest: str = ""


class SessionCalls(Protocol):
    """`worker/session.py` says what each does. None means that a test ended its process, or never ended."""

    def collect(self) -> Collected: ...
    def try_test(self, test: str) -> Tried | None: ...
    def expect(self, given: Input) -> Baseline | None: ...
    def meet(self, change: Change, inputs: list[Input], has_witness: bool) -> Met | None: ...
