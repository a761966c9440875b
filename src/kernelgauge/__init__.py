"""Check GPU kernels, and measure which faults other checkers miss."""

from typing import TYPE_CHECKING, Any

from kernelgauge.base.errors import InputError, KernelgaugeError

if TYPE_CHECKING:
    from kernelgauge.api import KernelExecResult, Result, assert_matches, check, eval_kernel_against_ref

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "KernelExecResult",
    "KernelgaugeError",
    "Result",
    "assert_matches",
    "check",
    "eval_kernel_against_ref",
]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command's --help is instant."""
    if name not in __all__:
        raise AttributeError(f"module 'kernelgauge' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module("kernelgauge.api"), name)
