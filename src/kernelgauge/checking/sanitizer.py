"""The gate that runs a solution's own kernels under NVIDIA's compute-sanitizer."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from kernelgauge.base.causes import Location
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Gate
from kernelgauge.checking.sandbox import Sandbox
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.process.confined import START_TIMEOUT_S
from kernelgauge.process.confinement import Allowance, namespaces
from kernelgauge.process.confinement.inside import devices
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.worker import WorkerLost
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Sizes, describe_sizes
from kernelgauge.task.source import kernel_names
from kernelgauge.task.task import Task

FINISHED = "the sanitized call returned"
_MARK = "========= "
_ERROR = re.compile(rf"{_MARK}((?:Error: Race|Invalid __\w+__|Barrier error).*(?:\n{_MARK} .*){{0,4}})")
_KERNEL = re.compile(r"\bat (?:0x\w+ in )?(?:void )?(?:\w+::|\(anonymous namespace\)::)*([A-Za-z_]\w*)")
_LINE = re.compile(r"\bsolution\.py:(\d+)")  # Triton's kernels have theirs


class Job(Struct):
    problem: Task
    solution: Solution
    sizes: Sizes


def find_tool() -> str:
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "bin")
    if found := shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit):
        return found
    raise UnsupportedError("compute-sanitizer was not found. Install NVIDIA's CUDA toolkit, or leave out --sanitize")


def require_usable(can: Capabilities) -> None:
    if can.guards_every_call:
        raise UnsupportedError("compute-sanitizer needs a GPU. Leave out --sanitize: the emulator has its own guards")
    if not can.has_sanitizer:
        raise UnsupportedError("compute-sanitizer needs an NVIDIA GPU. Leave out --sanitize")
    find_tool()


def sanitize(sandbox: Sandbox, small: Job, seconds_left: float) -> Gate:
    """At small sizes if the solution works there, since the tools are up to a hundred times slower."""
    launcher = sandbox.hand_over(f"{__name__}:Launcher")
    speaking(Launcher, launcher.call, timeout_s=START_TIMEOUT_S).enter(launcher.allowance)
    deadline = time.monotonic() + seconds_left

    def error_of(tool: str, job: Job) -> str | None:
        try:
            with launcher.watch:
                log = speaking(Launcher, launcher.call, timeout_s=deadline - time.monotonic()).run(tool, job)
            return first_error(log)
        except WorkerLost:
            raise UnsupportedError("compute-sanitizer did not finish in the time left. Raise --timeout") from None

    job, tools = msgspec.structs.replace(small, sizes={}), ["memcheck", "racecheck", "synccheck"]
    with contextlib.suppress(UnsupportedError):
        if small.sizes and not error_of("memcheck", small):
            job, tools = small, tools[1:]
    for tool in tools:
        if error := error_of(tool, job):
            raise Rejection("sanitizer", f"compute-sanitizer's {tool} reports: {error}.", location_in(error))
    where = describe_sizes(job.sizes) or "the stated sizes"
    return Gate("sanitizer", True, f"memcheck, racecheck and synccheck found nothing at {where}")


def first_error(log: str) -> str | None:
    """Warnings, such as those about a warp in lockstep, don't count."""
    if found := _ERROR.search(log):
        return " ".join(found[1].removeprefix("Error: ").replace(_MARK, "").split())[:600]
    if FINISHED not in log or f"{_MARK}Error" in log:
        last = " ".join(log.replace(_MARK, "").split())[-300:]
        raise UnsupportedError(f"compute-sanitizer could not run the solution: {last}")
    return None


def location_in(error: str) -> Location:
    kernel, line = _KERNEL.search(error), _LINE.search(error)
    return Location(line=int(line[1]) if line else None, kernel=kernel[1] if kernel else None)


class Launcher:
    """A worker. The tool must start the process that it watches, which is checking/sanitized.py."""

    def enter(self, allowance: Allowance) -> None:
        self._allowance, self._scratch = allowance, allowance.scratch
        self._has_own_root = namespaces.enter(allowance, devices())

    def run(self, tool: str, job: Job) -> str:
        names = kernel_names(job.solution.source)
        filters = [each for name in sorted(names) for each in (f"kne={name}", f"kns={len(name)}{name}")]  # or mangled
        options = ["--tool", tool, "--print-limit", "20", "--show-backtrace", "no"]
        options += [flag for each in filters for flag in ("--kernel-name", each)]
        # With no caching, each tensor is an allocation of its own, whose bounds the tool knows.
        environment = {**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "TMPDIR": str(self._scratch)}
        # Not `-m`, which would import what an earlier call left in this folder, before the process confines itself.
        start = (
            f"import sys; sys.path[:] = {sys.path!r}; from kernelgauge.checking.workers.sanitized import main; main()"
        )
        with tempfile.TemporaryFile(dir=self._scratch) as log:
            subprocess.run(
                [find_tool(), *options, sys.executable, "-c", start],
                env=environment,
                cwd=self._scratch,
                input=msgspec.json.encode((self._allowance, self._has_own_root, job)),
                stdout=log,
                stderr=log,
                check=False,
            )
            log.seek(max(0, log.tell() - 2**18))
            return log.read().decode(errors="replace")
