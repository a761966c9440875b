"""Run a solution under NVIDIA's compute-sanitizer, in a new process inside the runner's confinement."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import torch
from msgspec import Struct

from kernelgauge.build.builder import build
from kernelgauge.devices.choice import open_device
from kernelgauge.devices.load_inline import LoadInline
from kernelgauge.devices.solution import Solution
from kernelgauge.errors import UnsupportedError
from kernelgauge.problem.instance import Instance
from kernelgauge.problem.recipe import Recipe, Sizes
from kernelgauge.problem.source import Problem

_MARK = "========= "
_ERROR = re.compile(rf"{_MARK}((?:Error: Race|Invalid __\w+__|Barrier error).*(?:\n{_MARK} .*){{0,2}})")
_FINISHED = "the sanitized call returned"


class Job(Struct):
    problem: Problem
    solution: str
    sizes: Sizes
    kernels: list[str]


def find_tool() -> str:
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "bin")
    if found := shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit):
        return found
    raise UnsupportedError("compute-sanitizer was not found. Install NVIDIA's CUDA toolkit, or leave out --sanitize")


def sanitize(job: Job, tool: str, scratch: Path) -> str | None:
    """The first error that the tool reports. Warnings, such as those on a warp in lockstep, don't count."""
    (scratch / "job.json").write_bytes(msgspec.json.encode(job))
    own_kernels = [flag for name in job.kernels for flag in ("--kernel-name", f"kns={name}")]
    options = ["--tool", tool, "--print-limit", "20", "--show-backtrace", "no", *own_kernels]
    # With no caching, each tensor is an allocation of its own, whose bounds the tool knows.
    environment = {"KERNELGAUGE_CACHE": str(scratch / "cache"), "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    log = scratch / "sanitizer.log"
    with log.open("wb") as output:
        subprocess.run(
            [find_tool(), *options, sys.executable, "-m", __name__],
            env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            cwd=scratch,
            stdout=output,
            stderr=output,
            check=False,
        )
    return first_error(log.read_text(errors="replace"))


def first_error(log: str) -> str | None:
    if found := _ERROR.search(log):
        return " ".join(found[1].removeprefix("Error: ").replace(_MARK, "").split())[:400]
    if _FINISHED not in log or f"{_MARK}Error" in log:
        last = " ".join(log.replace(_MARK, "").split())[-200:]
        raise UnsupportedError(f"compute-sanitizer could not run the solution: {last}")
    return None


def _call_once() -> None:
    job = msgspec.json.decode(Path("job.json").read_bytes(), type=Job)
    device = open_device("cuda")
    target = msgspec.structs.replace(device.target, supervised=False)
    solution = Solution(job.solution, device, LoadInline(device, lambda each: build(each, target), Path.cwd()))
    instance = Instance(job.problem, job.sizes)
    with torch.no_grad():
        solution.model(instance, Recipe(), [])(*instance.inputs(Recipe(), device.torch_device))
    torch.cuda.synchronize()
    print(_FINISHED, flush=True)


if __name__ == "__main__":
    _call_once()
