"""The Python API. `kernelgauge` exports all of it. Only this and what `kernelgauge.gym` exports are public."""

from kernelgauge.api.checks import check
from kernelgauge.api.kernelbench import KernelExecResult, eval_kernel_against_ref
from kernelgauge.api.matching import assert_matches
from kernelgauge.checking.result import Result

__all__ = ["KernelExecResult", "Result", "assert_matches", "check", "eval_kernel_against_ref"]
