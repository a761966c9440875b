"""Tell a solution's own compile error from a gap in our headers. In doubt, the gap is ours."""

import functools
import re
from pathlib import Path

from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import includes, syntax, toolchain
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.toolchain import CompileError
from kernelgauge.build.unit import Unit

_ERROR = re.compile(r"(?:fatal |catastrophic )?error\s*: *(.*)|(undefined reference to .*|multiple definition of .*)")
_PLACE = re.compile(r"(cuda_sources|cpp_sources)[:(](\d+)")
_MISSING_HEADER = re.compile(r"(\S+): No such file or directory|open source file \"(.+?)\"|'(.+?)' file not found")
_UNKNOWN_NAME = re.compile(
    r"identifier \"(\w+)\" is undefined|'(\w+)' (?:was not declared|has not been declared|does not name a type)"
    r"|has no member (?:named )?['\"](\w+)|'(\w+)' (?:is not a member of|in namespace)|undeclared identifier '(\w+)'"
    r"|undefined reference to .(?:\w+::)*(\w+)|no member named '(\w+)'"
)
_OUR_WORDS = re.compile(r"\b(kg|at|c10|torch|py|pybind11|cub|thrust|cooperative_groups|nvcuda|cuda|std)::|\bkg_|\bKG_")
# Errors that name our types, yet hold for PyTorch's: a tensor is no pointer or tuple, and these types aren't ours.
_SAME_AS_REAL = re.compile(
    r"'at::Tensor' and 'std::nullptr_t'|could not convert .* to '(at::Tensor|std::)"
    r"|^(class \"u?\w+[1-4]\"|'class std::[^']*') has no member"
)
_LIBRARY_NAME = re.compile(
    r"__\w+|cu(da|blas|dnn|rand|fft|sparse|solver)?[A-Z_]\w+|[A-Z][A-Z0-9]+_\w+|cub|thrust|nvcuda|wmma|cuda|\w*[Aa]tomic\w+"
)
_OPTIONAL_LIBRARY = re.compile(r"((?i:cu(?:blas|dnn|rand|fft|sparse|solver)))_?[A-Z]")
_HIP_ERROR = re.compile(r"\b(hip[A-Z_/a-z]|\w*HIP|roc[a-z]|__\w)|operator|too much shared|constant value|__host__")
_CLANG_ONLY = {"ext_vector_type", "vector_size", "_Float16", "__fp16", "__bf16", "asm", "__asm__"}
_TORCH_HEADERS = ["ATen/*.h", "ATen/core/*.h", "ATen/cuda/*h", "ATen/cuda/detail/*h", "c10/**/*.h", "pybind11/*.h"]
_TORCH_HEADERS += ["torch/*.h", "torch/csrc/api/include/**/*.h", "torch/headeronly/**/*.h"]


def first_error(error: CompileError) -> str:
    found = _ERROR.search(error.log)
    return ((found[1] or found[2] or "") if found else error.log.strip())[:300]


def diagnose(error: CompileError, extension: Extension) -> BuildError | UnsupportedError:
    lines = error.log.splitlines()
    index = next((i for i, line in enumerate(lines) if _ERROR.search(line)), 0)
    message = first_error(error)
    # An error inside a macro or a template names the solution's line just after, or just before.
    place = next((found for line in lines[index:] + lines[index::-1] if (found := _PLACE.search(line))), None)
    where = None
    if place:
        source = extension.cuda if place[1] == "cuda_sources" else extension.cpp
        where = (source, int(place[2]))
    name = _first_group(_UNKNOWN_NAME.search(message)) or ""
    if header := includes.header_for(name):
        return BuildError(f"{name.removesuffix(includes.UNINCLUDED)} is not declared: #include <{header}>", where)
    if "kg_open_module" in message:
        return BuildError("the module is defined twice: give `functions` or write a PYBIND11_MODULE, not both", where)
    in_our_code = str(toolchain.NATIVE) in lines[index] if lines else False
    if extension.language == "hip" and _may_be_valid_hip(message, extension):
        return UnsupportedError(f"the fast build lacks something for this HIP solution: {message}")
    if error.stage in ("split", "emulator", "hiprtc") or in_our_code or not _is_own_mistake(message, extension):
        lacking = "the emulator can't run" if error.stage == "emulator" else "the fast build lacks something for"
        return UnsupportedError(f"{lacking} this solution: {message}")
    return BuildError(message, where)


def _may_be_valid_hip(message: str, extension: Extension) -> bool:
    """CUDA's compilers and headers stand in for AMD's, which accept more."""
    return bool(_HIP_ERROR.search(message) or _CLANG_ONLY & syntax.names_used(extension.cpp + extension.cuda))


def _is_own_mistake(message: str, extension: Extension) -> bool:
    if header := _first_group(_MISSING_HEADER.search(message)):
        # It may be on the real build's path, or have been written by the solution: only a near miss is certain.
        return bool(re.match(r"<|torch|ATen|c10|cuda_runtime", header))
    if _SAME_AS_REAL.search(message):
        return True
    unit = Unit(extension.cuda)
    if name := _first_group(_UNKNOWN_NAME.search(message)):
        if any(name in used and used & {"__global__", "__device__"} for used in unit.macros.values()):
            return False
        if _may_be_in_a_missing_header(name):
            return False
        if "undefined reference" in message:
            return not _LIBRARY_NAME.fullmatch(name) and name in syntax.names_in(extension.cpp.encode())
        if _OUR_WORDS.search(message) or re.search("member|namespace|'at'|'torch'", message):
            return name not in _real_names()
        if _LIBRARY_NAME.fullmatch(name) or name[0].isupper() or name in _real_function_names():
            return name not in _real_names() and not _kernels_in_macros(unit)
        return not _kernels_in_macros(unit)
    return not _OUR_WORDS.search(message) and not _kernels_in_macros(unit) and not _has_device_lambda(unit)


def _may_be_in_a_missing_header(name: str) -> bool:
    """A torch for the CPU brings none of CUDA's libraries, so nothing here can say which names they have."""
    if not (found := _OPTIONAL_LIBRARY.match(name)):
        return False
    return not any(any(each.glob(f"{found[1].lower()}*.h")) for each in toolchain.cuda_include_folders())


def _first_group(found: re.Match[str] | None) -> str | None:
    return next(group for group in found.groups() if group) if found else None


def _kernels_in_macros(unit: Unit) -> bool:
    """Code that we can't split, because a macro writes it."""
    return any(used & {"__global__", "__device__"} and len(used) > 4 for used in unit.macros.values())


def _has_device_lambda(unit: Unit) -> bool:
    return any(b"__device__" in unit.code_of(f.body) for f in unit.functions if not f.runs_on_device)


@functools.cache
def _real_function_names() -> set[str]:
    """ATen's operators, which argument-dependent lookup finds with no namespace."""
    return {path.stem for folder in toolchain.torch_include_folders() for path in folder.glob("ATen/ops/*.h")}


@functools.cache
def _real_names() -> set[str]:
    """Every name in the headers that the real build would see. One that is in none of them is a mistake."""

    def produce(folder: Path) -> None:
        headers = [path for pattern in _TORCH_HEADERS for path in torch_folder.glob(pattern)]
        for root in toolchain.cuda_include_folders():
            headers += [path for pattern in ("*.h", "*.hpp", "crt/*") for path in root.glob(pattern)]
        headers += Path("/usr/include").glob("c++/*/bits/*.h")
        names = set().union(*(syntax.names_in(syntax.code_only(path.read_bytes())) for path in headers))
        (folder / "names.txt").write_text("\n".join(sorted(names)))

    torch_folder = next(iter(toolchain.torch_include_folders()), Path("/nonexistent"))
    folder = cache.entry("names", [toolchain.fingerprint(), str(torch_folder)], produce)
    return set((folder / "names.txt").read_text().split()) | _real_function_names() | {"cub", "thrust"}
