"""`tl.inline_asm_elementwise`, where it is one PTX instruction on float32 that Triton's language has no word for."""

import re
from collections.abc import Callable

import numpy

from kernelgauge.languages.triton.memory import Array

_INSTRUCTION = re.compile(r"\{?\s*(\w+)\.(?:approx|full|rn)(\.ftz)?\.f32\s+\$0\s*,\s*\$1\s*(?:,\s*\$2\s*)?;\s*\}?")
# An approximate instruction gets the rounded exact answer, which is within its error.
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "tanh": numpy.tanh,
    "ex2": numpy.exp2,
    "lg2": numpy.log2,
    "sin": numpy.sin,
    "cos": numpy.cos,
    "sqrt": numpy.sqrt,
    "rsqrt": lambda x: 1 / numpy.sqrt(x),
    "rcp": numpy.reciprocal,
    "div": numpy.divide,
}


def evaluate(assembly: str, operands: list[Array]) -> Array | None:
    """None if it is not such an instruction."""
    found = _INSTRUCTION.fullmatch(assembly.strip())
    if not found or found[1] not in _FUNCTIONS or len(operands) != assembly.count("$") - 1:
        return None
    if any(each.dtype != numpy.float32 for each in operands):
        return None
    flush = _without_subnormals if found[2] else numpy.asarray
    return flush(_FUNCTIONS[found[1]](*(flush(each).astype(numpy.float64) for each in operands)).astype(numpy.float32))


def _without_subnormals(numbers: Array) -> Array:
    return numpy.where(abs(numbers) < numpy.finfo(numpy.float32).tiny, numbers * 0, numbers)
