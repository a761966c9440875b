"""What a run holds of a project's own tests. A field may be added, with a default, but never renamed."""

from typing import Literal

import msgspec
from msgspec import Struct

from kernelgauge.base.cache import digest
from kernelgauge.build.artifacts import Extension
from kernelgauge.devices.facts import FORWARD_ORDER, NATURAL_ORDER, REVERSE_ORDER
from kernelgauge.task.recipe import Recipe

Values = Literal["own", "large", "huge", "small", "negative", "offset", "ties", "uneven", "gapped"]
# For each: its words; what becomes of a random tensor x that the test draws; and the nearest recipe, for the analyses.
VALUES: dict[Values, tuple[str, str, Recipe]] = {
    "own": ("", "x", Recipe()),
    "large": ("values times 8", "x * 8", Recipe(scale=8)),
    "huge": ("values times 200", "x * 200", Recipe(scale=200)),
    "small": ("values times 0.001", "x * 0.001", Recipe(scale=1e-3)),
    "negative": ("values far below zero", "x - 200", Recipe(offset=-200)),
    "offset": ("values plus 4", "x + 4", Recipe(offset=4)),
    "ties": ("whole numbers, so zeros and ties", "x.round()", Recipe(structure="ties")),
    "uneven": ("uneven weights in place of ones", "x", Recipe(other_weights=True)),
    "gapped": ("rows cut from longer ones", "torch.cat([x, x], -1)[..., : x.shape[-1]]", Recipe(layout="gapped")),
}
_ORDERS = {FORWARD_ORDER: "forward", REVERSE_ORDER: "reverse"}


class Resize(Struct, frozen=True, array_like=True):
    parameter: str | None  # of the test; None for a length that it passes to `torch.randn` and its like
    place: int | None  # within the parameter, if that is a shape
    old: int
    new: int


class Variation(Struct, frozen=True, omit_defaults=True):
    """One of the tests, on other inputs. It is valid if the test still passes the original."""

    test: int  # its place among the tests
    values: Values = "own"
    resize: Resize | None = None
    order: int = NATURAL_ORDER

    @property
    def words(self) -> str:
        if resize := self.resize:
            name = f"{resize.parameter or 'a length'}{'' if resize.place is None else f'[{resize.place}]'}"
            return f"{name} of {resize.new} in place of {resize.old}"
        return VALUES[self.values][0] or f"threads in {_ORDERS[self.order]} order"


class Call(Struct, omit_defaults=True):
    """How other code in its file can call a test."""

    function: str  # such as `test_rows` or `TestNorm().test_rows`
    arguments: dict[str, str | None]  # as Python; None for a fixture
    sizes: dict[str, int | list[int]] = {}  # the arguments that are whole numbers, or shapes


class Test(Struct, omit_defaults=True):
    """One that passes the original, and what it reaches."""

    id: str
    file: str
    seconds: float
    first_seconds: float  # with its compiling and screening
    effort: float  # loop trips and programs on the emulator
    elements: int = 0  # that its kernels are given
    call: Call | None = None
    drawn: list[int] = []  # the lengths of the random tensors that it draws
    makes_ones: bool = False
    narrow: bool = False  # a kernel is given a type of 16 bits or fewer
    peak_bytes: int = 0  # of a GPU's memory
    lines: dict[str, list[int]] = {}  # by file, the lines of Python and Triton that run
    kernels: dict[str, list[str]] = {}  # by extension, the mangled names of those that it launches
    needs: dict[str, float] = {}  # by comparison, the least atol = rtol that passes the original


class Tested(Struct, omit_defaults=True):
    """A subject's trials are its `tests`, and then its `variations`."""

    stamp: str  # of the tests that pytest collected, and the project's files that they import. Empty if none ran.
    tests: list[Test] = []  # those that reach this file, cheapest first
    variations: list[Variation] = []
    left_out: dict[str, str] = {}  # by test, why
    unlaunched: dict[str, int] = {}  # the kernels that no test reaches, and their lines
    in_diff: bool = False  # only changed lines have been given mutants

    def input_of(self, trial: int) -> tuple[Test, Variation | None]:
        variation = self.variations[trial - len(self.tests)] if trial >= len(self.tests) else None
        return self.tests[variation.test if variation else trial], variation

    def describe(self, trial: int) -> str:
        test, variation = self.input_of(trial)
        return f"{test.id} with {variation.words}" if variation else test.id


def extension_key(extension: Extension) -> str:
    return digest(msgspec.json.encode(extension))


def comparison_key(file: str, line: int, dtype: str) -> str:
    return f"{file}:{line} for {dtype}"
