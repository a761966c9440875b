"""The places where a solution's kernels are written. Nothing here runs them."""

from typing import Literal

from msgspec import Struct

from kernelgauge.build.artifacts import Extension


class KernelSource(Struct, frozen=True, omit_defaults=True):
    """An extension's C++, or a Python file."""

    language: Literal["cuda", "hip", "triton"]
    text: str
    extension: Extension | None = None
    module: str = ""  # of a Python file that the solution imports; empty for its own
    launched: tuple[str, ...] = ()  # of such a file's kernels, those that the solution reaches

    @staticmethod
    def of(extension: Extension) -> "KernelSource":
        return KernelSource(extension.language, extension.cuda, extension)
