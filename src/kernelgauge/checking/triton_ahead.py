"""Triton compiles a kernel at its first launch, when the solution holds the GPU. So it is first called with no data.

That is done in a process of its own, which meets no input, and what it compiled is kept for that very solution alone.
"""

import contextlib
from pathlib import Path

from kernelgauge.base import cache
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.build import runtime, toolchain
from kernelgauge.build.artifacts import EMULATOR, Target
from kernelgauge.checking.messages import RunnerCalls
from kernelgauge.checking.result import Terms
from kernelgauge.checking.sandbox import Sandboxes
from kernelgauge.languages.catalogue import imported_packages
from kernelgauge.process.interfaces import speaking
from kernelgauge.task.code import Solution
from kernelgauge.task.task import Task

_FILE = "compiled.zip"
_SHARE_OF_TIMEOUT = 0.5


def compiled_ahead(sandboxes: Sandboxes, task: Task, solution: Solution, terms: Terms, target: Target) -> Path | None:
    """None if that fails in any way: the solution then compiles as it runs, and is judged for what it does there."""
    texts = [solution.source, *(text for name, text in solution.files if name.endswith(".py"))]
    if target.kind != "cuda" or not any("triton" in imported_packages(each) for each in texts):
        return None
    tf32 = terms.precision == "tf32"

    def produce(folder: Path) -> None:
        runtime.bridge(EMULATOR)  # which the process may not build
        with sandboxes.without_a_gpu(task, solution, terms.access) as sandbox:
            runner = speaking(RunnerCalls, sandbox.worker.call, timeout_s=terms.timeout_s)
            compiled = runner.compile_ahead(solution, task, tf32, target.arch, terms.timeout_s * _SHARE_OF_TIMEOUT)
            (folder / _FILE).write_bytes(compiled)

    with contextlib.suppress(KernelgaugeError):
        key = [toolchain.fingerprint(), solution, task, tf32, terms.access, target.arch]
        return cache.entry("triton_ahead", key, produce) / _FILE
    return None
