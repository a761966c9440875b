"""Stand in for `torch.utils.cpp_extension`. For torch 2.9 to 2.13."""

import importlib.util
import sys
import types
from typing import Any

import torch.utils

from kernelgauge.compat.patching import patch, patch_item

_NAME = "torch.utils.cpp_extension"
_real_module: list[types.ModuleType] = []


def real_cpp_extension() -> types.ModuleType:
    """Imported only when needed: it takes a second, and wakes CUDA."""
    if not _real_module:
        spec = importlib.util.spec_from_file_location(_NAME, f"{torch.utils.__path__[0]}/cpp_extension.py")
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        _real_module.append(module)
    return _real_module[0]


def removed_nvcc_flags(flags: list[str]) -> list[str]:
    """Those of PyTorch's own that a solution has taken out of its list."""
    return [flag for flag in flags if _real_module and flag not in _real_module[0].COMMON_NVCC_FLAGS]


def stand_in_for_cpp_extension(**functions: object) -> None:
    """From now on, an import gets these functions, and the real module's others."""

    def forward(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(real_cpp_extension(), name)

    stand_in = types.ModuleType(_NAME)
    vars(stand_in).update(functions, __getattr__=forward)
    patch_item(sys.modules, _NAME, stand_in)
    patch(torch.utils, cpp_extension=stand_in)
