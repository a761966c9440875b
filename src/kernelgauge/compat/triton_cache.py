"""Take what Triton has compiled from one process to another. For Triton 3.6 and 3.7."""

import contextlib
import io
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_INDEX = "__grp__"  # such a file names the others by their whole paths
_ROOT = b"<cache>"


def prepare_first_launch() -> None:
    """The imports and the questions to other programs that Triton leaves until then. None of it touches a GPU."""
    import triton.compiler.code_generator
    import triton.experimental.gluon.nvidia.hopper
    from triton.backends.nvidia import compiler, driver

    triton.runtime.build.platform_key()
    compiler.get_ptxas_version(90)
    driver.library_dirs()


def build_launchers(kernels: Iterable[Any] = ()) -> None:
    """Their C is compiled at a first launch too, with some that all share. That needs the driver, and no GPU."""
    from triton.backends.nvidia.driver import CudaLauncher, CudaUtils

    with contextlib.suppress(Exception):
        CudaUtils()
        for kernel in kernels:
            for compiled in kernel.device_caches[0][0].values():
                CudaLauncher(compiled.src, compiled.metadata)


def packed_cache() -> bytes:
    root, packed = _root(), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in filter(Path.is_file, root.glob("*/*")):
            data = file.read_bytes()
            data = data.replace(bytes(root), _ROOT) if file.name.startswith(_INDEX) else data
            archive.writestr(str(file.relative_to(root)), data)
    return packed.getvalue()


def unpack_cache(path: str) -> None:
    with zipfile.ZipFile(path) as archive:
        archive.extractall(root := _root())
    for index in root.glob(f"*/{_INDEX}*"):
        index.write_bytes(index.read_bytes().replace(_ROOT, bytes(root)))


def _root() -> Path:
    return Path(os.environ["TRITON_CACHE_DIR"])
