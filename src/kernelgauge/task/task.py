"""A task as data: what its user gave. Users call it a problem. Nothing here runs it."""

import hashlib
import math

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from kernelgauge.task.arguments import Declared
from kernelgauge.task.code import Code, Files
from kernelgauge.task.recipe import WORKLOAD, Range, Sizes


class Listed(Struct, frozen=True, omit_defaults=True):
    """One of the workloads that a task lists."""

    name: str
    sizes: tuple[tuple[str, int], ...] = ()
    constants: tuple[tuple[str, int], ...] = ()  # sizes that are the same in all, which a solution may rely on
    facts: str = "{}"  # JSON: whatever else its format says of it
    timed: bool = True


class Task(Struct, frozen=True, omit_defaults=True):
    """Runs store it, and mutants' ids hash it. So a field may be added only with a default, which is left out."""

    name: str
    source: str  # the Python that makes its inputs, whose integer constants are its sizes
    cast_to: str | None = None  # a float type for the inputs and both models, as KernelBench's `precision` casts them
    format: str = "kernelbench"
    path: str = ""  # of that source, if the files beside it may be imported
    getter: str = "get_inputs"
    reference: Code | None = None  # a function. With no source and no module of its own, it is in the task's source.
    declared: tuple[Declared, ...] = ()
    backward: bool = False  # every float input and parameter has its gradient judged
    range: Range = "wide"
    workloads: tuple[Listed, ...] = ()  # none where the source states the only one
    facts: str = "{}"  # JSON: whatever else its format says of it
    forbidden: tuple[str, ...] = ()  # text that its benchmark's own check allows in no solution
    files: Files = ()  # these two are as a `Code`'s
    stamp: str = ""

    def __post_init__(self) -> None:
        # msgspec leaves a field out only if it is the very default, which one that was unpickled is not.
        for name, default in zip(self.__struct_fields__[::-1], self.__struct_defaults__[::-1], strict=False):
            if getattr(self, name) == default:
                force_setattr(self, name, default)

    @property
    def code(self) -> Code:
        return Code(self.source, path=self.path, files=self.files)

    @property
    def main_workload(self) -> int:
        """The place of the one that gets every recipe: a cheap one, but seldom the least, which may be trivial."""
        return self.cheapest_first[len(self.workloads) // 4] if self.workloads else 0

    @property
    def cheapest_first(self) -> list[int]:
        costs = [math.prod(value for _, value in each.sizes) for each in self.workloads]
        return sorted(range(len(costs)), key=costs.__getitem__)

    def place_of(self, sizes: Sizes) -> int:
        """Of the workload that these sizes are of."""
        return sizes[WORKLOAD] - 1 if WORKLOAD in sizes else self.main_workload

    def listed(self, sizes: Sizes) -> Listed:
        return self.workloads[self.place_of(sizes)] if self.workloads else Listed("stated")

    def changes_constants(self, sizes: Sizes) -> bool:
        return any(name in sizes for name, _ in self.listed(sizes).constants)

    def without_paths(self) -> "Task":
        """What is the same on any machine."""
        return replace(self, path="", reference=self.reference and replace(self.reference, path=""))


def source_hash(source: str) -> str:
    """Blind to a byte-order mark, line ends, trailing spaces and blank lines, which editors change."""
    text = source.lstrip("\ufeff").replace("\r", "\n")
    lines = [line.rstrip() for line in text.split("\n") if line.strip()]
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:16]
