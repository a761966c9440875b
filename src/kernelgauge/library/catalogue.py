"""The library's kernels, by name."""

import functools
from pathlib import Path

from kernelgauge.library.loading import declaration_of

# Besides a buffer that its handler has just made, a kernel may write only to a parameter of `run` with such a name.
_WRITTEN = ("out", "c", "scores", "cell")


@functools.cache
def kernel_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / "kernels").glob("*/*.cu"))}


def kernel_source(kernel: str) -> str:
    return kernel_files()[kernel].read_text(encoding="utf-8")


@functools.cache
def written_places(source: str) -> list[int]:
    parameters = declaration_of(source).removesuffix(");").split(",")
    return [place for place, each in enumerate(parameters) if each.split()[-1] in _WRITTEN]
