"""The library's kernels, by name."""

import functools
from pathlib import Path


@functools.cache
def kernel_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / "kernels").glob("*/*.cu"))}


def kernel_source(kernel: str) -> str:
    return kernel_files()[kernel].read_text(encoding="utf-8")
