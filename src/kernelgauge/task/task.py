"""A task as data: what its user gave. Users call it a problem. Nothing here runs it."""

import hashlib

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from kernelgauge.task.arguments import Declared
from kernelgauge.task.code import Code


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

    def __post_init__(self) -> None:
        # msgspec leaves a field out only if it is the very default, which one that was unpickled is not.
        for name, default in zip(self.__struct_fields__[::-1], self.__struct_defaults__[::-1], strict=False):
            if getattr(self, name) == default:
                force_setattr(self, name, default)

    def without_paths(self) -> "Task":
        """What is the same on any machine."""
        return replace(self, path="", reference=self.reference and replace(self.reference, path=""))


def source_hash(source: str) -> str:
    """Blind to a byte-order mark, line ends, trailing spaces and blank lines, which editors change."""
    text = source.lstrip("\ufeff").replace("\r", "\n")
    lines = [line.rstrip() for line in text.split("\n") if line.strip()]
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:16]
