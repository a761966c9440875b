"""An evaluation on disk: one file that says what is to be checked, and one that gains a line with each result."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kernelgauge import __version__
from kernelgauge.base.causes import Location
from kernelgauge.base.errors import InputError, UnsupportedError, refuse_newer
from kernelgauge.base.files import read_text, write_bytes
from kernelgauge.checking.result import Native, Result

FORMAT_VERSION = 1
INDEX_FILE, RESULTS_FILE = "evaluation.json", "results.jsonl"
_MOST_INDEX_BYTES = 2**30  # millions of samples


class Sample(Struct, gc=False):
    """One solution of one model's."""

    file: str  # these two: as the command named them
    problem_file: str
    problem: str
    level: str
    problem_digest: str
    key: str  # of its result. Equal solutions of one problem share it.


class Index(Struct, kw_only=True):
    """A field may be added, with a default, but never renamed."""

    format: int = FORMAT_VERSION
    device: str
    emulated: bool
    flags: list[str]  # those that bear on a verdict, as `check` takes them
    models: dict[str, list[Sample]] = {}


class Outcome(Struct, gc=False):
    """The part of a stored `Result` that an evaluation uses. Skipping the rest is what makes it quick to open."""

    verdict: str
    reason: str
    seed: int
    score: float | None = None
    cause: str | None = None
    location: Location | None = None
    speedup: float | None = None
    own_share: float | None = None
    native: Native | None = None
    shrunk_to: dict[str, int] = {}

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def passes_only_natively(self) -> bool:
        return bool(self.native and self.native.passed) and self.verdict not in ("pass", "inconclusive")

    @property
    def fails_only_natively(self) -> bool:
        return self.passed and self.native is not None and not self.native.passed

    @property
    def passes_without_own_kernel(self) -> bool:
        return self.passed and self.own_share == 0


class Evaluation(Struct):
    index: Index
    outcomes: dict[str, Outcome]  # by key. A sample that has none is still to be checked.

    def of_models(self, names: Sequence[str]) -> "Evaluation":
        return replace(self, index=replace(self.index, models={name: self.index.models[name] for name in names}))

    def of_problems(self, prefixes: Sequence[str]) -> "Evaluation":
        names, models = {each.problem for found in self.index.models.values() for each in found}, self.index.models
        for prefix in prefixes:
            if not any(name.startswith(prefix) for name in names):
                example = min(names, default="level1/")
                raise InputError(
                    f"No problem's name starts with {prefix!r}. Give --only the start of one, as {example}."
                )
        starts = tuple(prefixes) or ("",)
        models = {name: [each for each in found if each.problem.startswith(starts)] for name, found in models.items()}
        return replace(self, index=replace(self.index, models=models))


class _Version(Struct):
    format: int


class _Line(Struct, gc=False):
    key: str
    result: Outcome


def holds_evaluation(folder: Path) -> bool:
    return (folder / INDEX_FILE).is_file()


def load_evaluation(folder: Path) -> Evaluation:
    """Works on one that is still being written, and changes nothing."""
    try:
        text = read_text(folder / INDEX_FILE, "evaluation", _MOST_INDEX_BYTES)
        refuse_newer(f"The evaluation in {folder}", msgspec.json.decode(text, type=_Version).format, FORMAT_VERSION)
        index = msgspec.json.decode(text, type=Index)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{folder / INDEX_FILE} can't be read as an evaluation ({error}). Restore it, or use another folder."
        ) from None
    outcomes, decode = {}, msgspec.json.Decoder(_Line).decode
    with contextlib.suppress(FileNotFoundError), (folder / RESULTS_FILE).open("rb") as lines:
        for line in lines:
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # one that a kill cut short is checked again
                entry = decode(line)
                outcomes[entry.key] = entry.result
    return Evaluation(index, outcomes)


def put_index(folder: Path, index: Index) -> None:
    write_bytes(folder / INDEX_FILE, msgspec.json.encode(index) + b"\n")


def put_result(folder: Path, key: str, result: Result) -> None:
    line = msgspec.json.encode({"key": key, "kernelgauge": __version__, "result": result}) + b"\n"
    try:
        with (folder / RESULTS_FILE).open("ab+") as file:
            file.seek(max(0, file.tell() - 1))
            file.write(line if file.read(1) in (b"", b"\n") else b"\n" + line)
    except OSError as error:
        raise UnsupportedError(
            f"The results in {folder} can't be written: {error.strerror}. Mend that, and repeat the command to resume."
        ) from None


def natural_order(name: str) -> str:
    """A key that sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
