"""How a kernel's source becomes an extension."""

import hashlib
import re
from typing import Any


def declaration_of(source: str) -> str:
    """Each .cu file has one entry, the host function `run`."""
    return re.findall(r"^void run\([^{]*\)(?=\s*\{)", source, re.MULTILINE)[0] + ";"  # type: ignore[no-any-return]


def job_of(kernel: str) -> str:
    return kernel.rpartition("_")[0]


def load_kernel(source: str, flags: tuple[str, ...]) -> Any:
    from torch.utils.cpp_extension import load_inline  # late, since importing it wakes CUDA

    digest = hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:16]
    return load_inline(
        f"kernel_{digest}", declaration_of(source), source, functions=["run"], extra_cuda_cflags=list(flags)
    )
