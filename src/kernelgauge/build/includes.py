"""Which headers a part of a solution gets. Heavy ones are included only where their names are used."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path

from kernelgauge.build import syntax, toolchain
from kernelgauge.build.syntax import Edit
from kernelgauge.build.toolchain import NATIVE

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)
_STANDARD = re.compile(
    r"c?(assert|ctype|errno|float|inttypes|limits|math|stdarg|stdbool|stddef|stdint|stdio|stdlib|string|time)(\.h)?"
    r"|algorithm|array|atomic|chrono|exception|fstream|functional|iomanip|iostream|map|memory|mutex|numeric|optional"
    r"|random|set|sstream|stdexcept|thread|tuple|type_traits|unordered_map|utility|vector|unistd\.h"
    r"|bit|concepts|deque|initializer_list|list|numbers|queue|span|string_view|unordered_set|variant|dlfcn\.h|omp\.h"
    r"|sys/\w+\.h"
)
_RUNTIME = re.compile(r"(cuda_runtime(_api)?|device_launch_parameters|device_functions|vector_types)\.h")

_FAMILIES = re.compile(r"(cutlass|cute|cub|thrust|cuda|tvm|dlpack|pybind11)/.*|Python\.h")
_USUAL = ("torch/extension.h", "ATen/cuda/CUDAContext.h", "c10/cuda/CUDAGuard.h", "cuda_runtime.h")

_CUDA_MACROS = ("C10_CUDA_KERNEL_LAUNCH_CHECK", "C10_CUDA_CHECK", "AT_CUDA_CHECK")
_CUDA_NAMES = {
    "getCurrentCUDAStream": "ATen/cuda/CUDAContext.h",
    "getCurrentCUDABlasHandle": "ATen/cuda/CUDAContext.h",
    "CUDAGuard": "c10/cuda/CUDAGuard.h",
    "OptionalCUDAGuard": "c10/cuda/CUDAGuard.h",
}
UNINCLUDED = "_unincluded"


@dataclass(frozen=True)
class Library:
    """For each kind of build, the header that supplies the library; None where nothing does."""

    spelled: str  # the includes that ask for it
    names: str  # the names that need it
    host: str | None = None
    emulated_host: str | None = None
    nvrtc: str | None = None
    simt: str | None = None
    links: str | None = None


def _everywhere(header: str, names: str, simt: str | None = None) -> Library:
    return Library(re.escape(header), names, header, header, header, simt)


_TRAITS = (
    r"(integral|bool)_constant|(true|false)_type|decay_t|(enable_if|remove_(cv|const|reference|pointer)|make_(un)?signed"
    r"|common_type)(_t)?|is_(integral|floating_point|arithmetic|(un)?signed|pointer|const)(_v)?"
    r"|(make_)?(index|integer)_sequence|declval"
)
_SIMT = str(NATIVE / "simt/simt.h")
_WMMA_TYPES = str(NATIVE / "shared/wmma_types.h")
LIBRARIES = [
    Library(r"cuda/std/cstdint", r"cuda|curand[A-Z_]\w+", nvrtc=str(NATIVE / "nvrtc/cccl.h")),
    _everywhere("cuda_fp16.h", r"(__)?half2?|__\w*half\w*|make_half2", _SIMT),
    _everywhere("cuda_bf16.h", r"(__)?nv_bfloat162?|__\w*bfloat16\w*", _SIMT),
    _everywhere("cuda_fp8.h", r"__nv_\w*fp8\w*", _SIMT),
    _everywhere("math_constants.h", r"CUDART_(?!VERSION)\w+", str(NATIVE / "simt/math_constants.h")),
    _everywhere("cuda.h", r"CU[a-z]\w+|cu[A-Z]\w+|CU_\w+|CUDA_VERSION|cuuint\d+_t"),
    Library(r"cudaTypedefs\.h", r"PFN_cu\w+", "cudaTypedefs.h", "cudaTypedefs.h"),
    Library(r"type_traits", _TRAITS, nvrtc=str(NATIVE / "nvrtc/traits.h")),
    Library(r"cublas(_v2)?\.h", r"cublas[A-Z]\w+", "cublas_v2.h", str(NATIVE / "emulator/cublas.h"), links="cublas"),
    Library(r"cublasLt\.h", r"cublasLt\w+", "cublasLt.h", links="cublasLt"),
    Library(r"cudnn\.h", r"cudnn[A-Z]\w+", "cudnn.h", links="cudnn"),
    Library(r"curand(_kernel)?\.h", r"curand[A-Z_]\w+", nvrtc="curand_kernel.h"),
    Library(r"mma\.h", r"wmma", _WMMA_TYPES, _WMMA_TYPES, "mma.h", str(NATIVE / "simt/mma.h")),
    Library(
        r"cuda_pipeline(_primitives)?\.h",
        r"__pipeline_\w+",
        nvrtc=str(NATIVE / "nvrtc/pipeline.h"),
        simt=str(NATIVE / "simt/pipeline.h"),
    ),
    Library(r"cub/.*", r"cub", nvrtc=str(NATIVE / "nvrtc/cub.h"), simt=str(NATIVE / "simt/cub.h")),
    Library(
        r"cooperative_groups(/reduce)?\.h",
        r"this_thread_block|this_grid|tiled_partition|coalesced_threads|thread_block(_tile)?",
        nvrtc=str(NATIVE / "nvrtc/cooperative_groups.h"),
        simt=str(NATIVE / "simt/cooperative_groups.h"),
    ),
    Library(r"cooperative_groups/memcpy_async\.h", r"memcpy_async", nvrtc=str(NATIVE / "nvrtc/memcpy_async.h")),
]


def libraries_used(names: set[str]) -> list[Library]:
    return [library for library in LIBRARIES if any(re.fullmatch(library.names, name) for name in names)]


def cub_headers(names: set[str]) -> list[str]:
    """CUB has a header for each block and warp primitive, named after it. All of them would take ten seconds."""
    primitives = sorted(name for name in names if "cub" in names and re.match("(Block|Warp)[A-Z]", name))
    stems = [re.sub("(?<!^)([A-Z])", r"_\1", name).lower() for name in primitives]
    return [header for stem in stems if _is_in_cuda(header := f"cub/{stem.partition('_')[0]}/{stem}.cuh")]


def directives(source: bytes) -> list[re.Match[bytes]]:
    """The includes that are not in a comment. Each one's group is its header."""
    code = syntax.code_only(source)
    return [found for found in _INCLUDE.finditer(source) if b"#" in code[found.start() : found.end()]]


def is_a_librarys(header: str) -> bool:
    """Whichever copy a solution's include path leads to, ours is used."""
    return (
        bool(_FAMILIES.fullmatch(header) or _STANDARD.fullmatch(header)) or is_in_torch(header) or _is_in_cuda(header)
    )


def usual_spelling(header: str) -> str:
    """A library's header without the absolute path that it had on its author's machine."""
    short = re.sub(r"^/.*include/(cccl/|c\+\+/\d+/)?", "", header)
    return short if is_a_librarys(short) and (header.startswith("/usr/") or not _STANDARD.fullmatch(short)) else header


def is_misspelled(header: str) -> bool:
    """Any other missing header may be on the real build's path, or in another version of PyTorch."""
    return bool(difflib.get_close_matches(header, _USUAL, cutoff=0.92)) or header.startswith("<")


def include_lines(headers: list[str | None]) -> str:
    return "".join(f'#include "{header}"\n' for header in headers if header)


def drop_supplied(source: bytes, *, standard_too: bool) -> list[Edit]:
    """Remove the includes that our own headers stand in for. One that exists nowhere stays, and fails as it should."""
    edits = []
    for found in _INCLUDE.finditer(source):
        header = found[1].decode(errors="replace")
        if (
            (standard_too and _STANDARD.fullmatch(header))
            or _RUNTIME.fullmatch(header)
            or any(re.fullmatch(library.spelled, header) for library in LIBRARIES)
            or header == "Python.h"
            or is_in_torch(header)
        ):
            edits.append(syntax.overwrite(source, *found.span()))
    return edits


def hide_unincluded(source: bytes) -> str:
    """Our one header holds more than <torch/extension.h> does. What the real build would not know, hide."""
    if any(re.match(rb"(ATen|c10|THC)/.*(?i:cuda|cudnn|thc)", header) for header in _INCLUDE.findall(source)):
        return ""
    return "".join(f"#undef {name}\n" for name in _CUDA_MACROS) + "".join(
        f"#define {name} {name}{UNINCLUDED}\n" for name in _CUDA_NAMES
    )


def header_for(name: str) -> str | None:
    """The header that a source forgot, if this is a name that `hide_unincluded` hid."""
    if name in _CUDA_MACROS:
        return "ATen/cuda/Exceptions.h" if name.startswith("AT_") else "c10/cuda/CUDAException.h"
    return _CUDA_NAMES.get(name.removesuffix(UNINCLUDED)) if name.endswith(UNINCLUDED) else None


def is_in_torch(header: str) -> bool:
    return _is_in(toolchain.torch_include_folders(), header)


def _is_in_cuda(header: str) -> bool:
    return _is_in(toolchain.cuda_include_folders(), header)


def _is_in(folders: list[Path], header: str) -> bool:
    is_below = len(header) < 200 and not header.startswith("/") and ".." not in header
    return is_below and any((folder / header).is_file() for folder in folders)
