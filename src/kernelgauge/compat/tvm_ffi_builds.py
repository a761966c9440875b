"""Stand between a solution and `tvm_ffi.cpp`'s builds. For apache-tvm-ffi 0.1."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable

from kernelgauge.compat.imports import when_imported
from kernelgauge.compat.patching import patch, patch_item

_NAME = "tvm_ffi.cpp"


def tvm_ffi_builds_through(wrapper: Callable[..., str]) -> contextlib.AbstractContextManager[None]:
    """`wrapper` gets the real `build` or `build_inline`, then its arguments. `load` and `load_inline` call those."""

    def wrap() -> None:
        for name in ("build", "build_inline"):
            if found := getattr(sys.modules[_NAME], name, None):
                real = found.args[0] if isinstance(found, functools.partial) else found
                for module in (_NAME, real.__module__):
                    patch(sys.modules[module], **{name: functools.partial(wrapper, real)})

    # With a torch older than 2.10, importing it would compile a converter against torch's headers, for a minute.
    patch_item(os.environ, "TVM_FFI_DISABLE_TORCH_C_DLPACK", "1")
    return when_imported(_NAME, wrap)
