"""Tell Triton's refusal of a kernel from a failure while it runs, and find the line."""

import ast
import traceback
from collections.abc import Iterator

from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from kernelgauge.base.errors import BuildError, summarise

_LONGEST_MESSAGE = 400


def as_build_error(error: BaseException, solution: str) -> BuildError | None:
    """None if the compiler did not raise it."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    ours = [each.f_locals for each in frames if each.f_globals.get("__name__", "").startswith("triton.")]
    compiling = any(each.f_code.co_name == "_do_compile" for each in frames)
    if isinstance(error, (MemoryError, OSError)) or not (compiling or isinstance(error, OutOfResources)):
        return None
    # A missing name is met before compiling starts, by a walk over each kernel that is called.
    kernels = [each["self"] for each in ours if isinstance(each.get("self"), JITFunction)]
    nodes = [each["node"] for each in ours if isinstance(each.get("node"), (ast.expr, ast.stmt))]
    where = (kernels[-1].src, nodes[-1].lineno if nodes else 1) if kernels else None
    message = summarise(error, _LONGEST_MESSAGE)
    for cause in _causes(error):  # from the kernel inwards, perhaps into Triton's own functions
        if not isinstance(cause, CompilationError):
            message = summarise(cause, _LONGEST_MESSAGE)
            continue
        message = " ".join((cause.error_message or message).split())[:_LONGEST_MESSAGE]
        if cause.src and cause.src.partition("\n")[0] in solution:
            where = cause.src, getattr(cause.node, "lineno", 1)
    return BuildError(message, where)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
