"""Run the real toolchain, for what the fast build lacks. It is given what this machine has, wherever that lies."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import toolchain

_ERROR = re.compile(
    r"^.*(?:\berror\b ?[^:\n]{0,12}:|\bfatal\b|undefined (?:symbol|reference)|cannot find -l|multiple def).*", re.M
)
_PLACE = re.compile(r"(/\S+?)[:(](\d+)[\d:)]*:? *(?:fatal )?(?:error[^:]*: *)?")
# The machine's fault, or a file that its author had and we don't.
_NO_MISTAKE = re.compile(
    r"No such file|cannot find -l|cannot open|not found|Killed|out of memory|No space left|Permission denied|Read-only"
    r"|Unsupported gpu|unsupported GNU|internal compiler|File size limit|undefined symbol: (cu|nv)"
)
_CUTLASS_HINT = "Install CUTLASS's headers with: pip install --no-deps nvidia-cutlass"


@contextlib.contextmanager
def real_toolchain(**variables: str) -> Iterator[Path]:
    """Gives the CUDA toolkit's folder. A failure inside becomes a BuildError or an UnsupportedError."""
    home = toolchain.cuda_toolkit()
    with tempfile.TemporaryDirectory() as links:
        for name, library in _libraries().items():
            Path(links, f"lib{name}.so").symlink_to(library)
        # The compilers look in these last, so they only fill gaps.
        searched = {
            "PATH": [Path(sys.executable).parent],
            "CPLUS_INCLUDE_PATH": [*toolchain.cutlass_include_folders(), *toolchain.cuda_include_folders()],
            "LIBRARY_PATH": [Path(links)],
        }
        for name, folders in searched.items():
            variables[name] = os.pathsep.join(filter(None, [os.environ.get(name), *map(str, folders)]))
        with mock.patch.dict(os.environ, variables, CUDA_HOME=str(home), LC_ALL="C"):
            if not shutil.which("ninja"):
                raise UnsupportedError("The real build needs ninja: pip install ninja")
            try:
                yield home
            except (RuntimeError, ImportError, OSError) as error:
                raise _verdict(str(error)) from None


def _libraries() -> dict[str, Path]:
    """NVIDIA's wheels and its driver lack the unnumbered names that `-lcudnn` and `-lcuda` look for."""
    found = {}
    for name in ("cudart", "nvrtc", "cublas", "cublasLt", "cudnn"):
        with contextlib.suppress(UnsupportedError):
            found[name] = toolchain.cuda_library(name)
    if driver := re.search(r"/\S*/libcuda\.so\S*", Path("/proc/self/maps").read_text()):
        found["cuda"] = Path(driver[0])
    return found


def _verdict(log: str) -> BuildError | UnsupportedError:
    first = found[0] if (found := _ERROR.search(log)) else ""
    if not first or _NO_MISTAKE.search(first):
        hint = (
            f". {_CUTLASS_HINT}"
            if re.search(r"\bcut(lass|e)/", first) and not toolchain.cutlass_include_folders()
            else ""
        )
        return UnsupportedError(f"The real build can't be done on this machine: {(first or log.strip())[-300:]}{hint}")
    if (place := _PLACE.match(first)) and (file := Path(place[1])).is_file():
        where = (file.read_text(errors="replace"), int(place[2]))
        return BuildError(f"{file.name}:{place[2]}: {first[place.end() :][:300]}", where)
    return BuildError(first[-300:])
