"""Stand between a solution and `tvm_ffi.cpp`'s builds. For apache-tvm-ffi 0.1."""

import functools
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import wrapt

from kernelgauge.compat.patching import patch

_NAME = "tvm_ffi.cpp"
_wrapper: list[Callable[..., str]] = []


def wrap_tvm_ffi_builds(wrapper: Callable[..., str]) -> None:
    """`wrapper` gets the real `build` or `build_inline`, then its arguments. `load` and `load_inline` call those."""
    # With a torch older than 2.10, importing it would compile a converter against torch's headers, for a minute.
    os.environ.setdefault("TVM_FFI_DISABLE_TORCH_C_DLPACK", "1")
    is_first, _wrapper[:] = not _wrapper, [wrapper]
    if _NAME in sys.modules:
        _wrap(sys.modules[_NAME])
    elif is_first:
        wrapt.register_post_import_hook(_wrap, _NAME)


def _wrap(package: types.ModuleType) -> None:
    for name in ("build", "build_inline"):
        if (real := getattr(package, name, None)) and not isinstance(real, functools.partial):
            for module in (package, sys.modules[real.__module__]):
                patch(module, **{name: functools.partial(_call, real)})


def _call(real: Callable[..., str], *arguments: Any, **named: Any) -> str:
    return _wrapper[0](real, *arguments, **named)
