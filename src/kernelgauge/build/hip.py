"""HIP source, respelled as CUDA line for line. What spelling can't supply is in each compiler's `hip.h`."""

import functools
import re
from collections.abc import Callable

from msgspec.structs import replace

from kernelgauge.build import syntax, toolchain
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.toolchain import NATIVE

Spelling = str | Callable[[re.Match[str]], str]

_SIGNS = re.compile(
    rb'^[ \t]*#[ \t]*include[ \t]*[<"](\w+/)?hip/|\bhip(LaunchKernelGGL|(Thread|Block)Idx_x)\b', re.MULTILINE
)
_LANES_FLAG = "-DKG_LANES="
_INCLUDE_OR_NAME = re.compile(
    rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]*hip[^>"\n]*)|(?:(\.|->|::)[ \t]*)?\b(\w*(?:hip|HIP)\w*|warpSize)\b',
    re.MULTILINE,
)
_HEADERS: dict[str, Spelling] = {
    r"hip/(hip_runtime(_api)?|hip_common|hip_vector_types|(device|math)_functions)\.h": "cuda_runtime.h",
    r"hip/hip_(fp16|bf16)\.h": r"cuda_\1.h",
    r"hip/hip_(cooperative_groups|math_constants)\.h": r"\1.h",
    r"ATen/hip/impl/HIP(Guard|Stream)\w*\.h": r"c10/cuda/CUDA\1.h",
    r"(ATen|c10)/hip/HIP(\w+\.h)": r"\1/cuda/CUDA\2",
    r"ATen/hip/(\w+\.h)": r"ATen/cuda/\1",
}
_NAMES: dict[str, Spelling] = {
    r"hip(Thread|Block|Grid)(Idx|Dim)_([xyz])": lambda found: f"{found[1].lower()}{found[2]}.{found[3]}",
    r"__hip_(bfloat162?)": r"__nv_\1",
    r"HIP_(\w+_F)": r"CUDART_\1",
    r"hipDeviceProp_t": "cudaDeviceProp",
    r"hipDeviceAttributeMultiprocessorCount": "cudaDevAttrMultiProcessorCount",
    r"hipDeviceAttribute([A-Z]\w+)": r"cudaDevAttr\1",
    r"hipHostMalloc": "cudaMallocHost",
    r"hipHostFree": "cudaFreeHost",
    r"((?:get|set)(?:Current|Default)|Optional|)HIP(Stream|Guard|StreamGuard)(?:MasqueradingAsCUDA)?": r"\1CUDA\2",
    r"C10_HIP_(CHECK|KERNEL_LAUNCH_CHECK)": r"C10_CUDA_\1",
}
_SYMBOL = re.compile(r"\bHIP_SYMBOL\((\w+)\)")
_DYNAMIC_SHARED = re.compile(r"\bHIP_DYNAMIC_SHARED\(([\w :]+), *(\w+)\);?")
_CROSS_LANE = re.compile(r"__(shfl\w*|ballot\w*|(any|all)(_sync)?|lane_id|activemask)|volatile|warpSize")


def is_hip(source: str) -> bool:
    """An include that a portable source makes only for AMD's compiler doesn't count."""
    text = source.encode(errors="replace")
    code = syntax.code_only(text)
    signs = [found.start() for found in _SIGNS.finditer(text) if code[found.start() : found.end()].strip()]
    return any(not syntax.open_conditions(code, start) for start in signs)


def as_given(extension: Extension, *, with_hipcc: bool) -> Extension:
    """With its language worked out. hipcc also compiles kernels in `cpp_sources`: those move to the device's source."""
    flags = (*extension.cpp_flags, *extension.cuda_flags)
    for_amd = any(flag.startswith(("--offload-arch", "--amdgpu-target")) for flag in flags)
    if not (with_hipcc or for_amd or is_hip(extension.cpp) or is_hip(extension.cuda)):
        return extension
    if "__global__" in syntax.names_used(extension.cpp):
        whole = "\n".join(filter(None, (extension.cuda, extension.cpp)))
        extension = Extension("", whole, extension.functions, (), flags)
    return replace(extension, language="hip")


def as_cuda(extension: Extension, lanes: int) -> Extension:
    platform = ["-D__HIP_PLATFORM_AMD__", "-DUSE_ROCM"] if lanes == 64 else []
    flags = (f"{_LANES_FLAG}{lanes}", *platform, *(f"-U{name}" for name in toolchain.TORCH_DEFINES))
    return replace(
        extension,
        cpp=_respelled(extension.cpp),
        cuda=_respelled(extension.cuda),
        cpp_flags=(*extension.cpp_flags, *flags),
        cuda_flags=(*extension.cuda_flags, *flags),
    )


def lanes_in(flags: tuple[str, ...]) -> int | None:
    """Of the wavefront, for the flags that `as_cuda` gave. None for CUDA."""
    return next((lanes for lanes in (32, 64) if f"{_LANES_FLAG}{lanes}" in flags), None)


def header(folder: str, flags: tuple[str, ...]) -> str | None:
    return str(NATIVE / folder / "hip.h") if lanes_in(flags) else None


def may_depend_on_width(extension: Extension) -> bool:
    """Whether its lanes work together other than through barriers."""
    return any(map(_CROSS_LANE.fullmatch, syntax.names_used(extension.cuda)))


def _respelled(source: str) -> str:
    source = _DYNAMIC_SHARED.sub(r"extern __shared__ \1 \2[];", _SYMBOL.sub(r"\1", source))
    text = source.encode(errors="replace")
    code, edits = syntax.code_only(text), []
    for found in _INCLUDE_OR_NAME.finditer(text):
        if found[1]:
            edits.append(syntax.Edit(*found.span(1), _looked_up(_HEADERS, found[1].decode(errors="replace"))))
        elif code[found.start(3) : found.end(3)] == found[3]:
            edits.append(syntax.Edit(*found.span(3), _cuda_name(found[3].decode(), found[2])))
    return syntax.apply(text, edits).decode()


def _cuda_name(name: str, after: bytes | None) -> str:
    """A solution's own names, such as `relu_hip` and `hipRelu`, stay as they are."""
    if name == "warpSize":
        return name if after in (b".", b"->") else "kg_wavefront"
    if name == "hip":
        return "cuda" if after == b"::" else name
    twin = f"cuda{name.removeprefix('hip')}"
    return twin if name.startswith("hip") and twin in _runtime_names() else _looked_up(_NAMES, name)


def _looked_up(table: dict[str, Spelling], text: str) -> str:
    return next((re.sub(old, new, text) for old, new in table.items() if re.fullmatch(old, text)), text)


@functools.cache
def _runtime_names() -> set[str]:
    headers = ("cuda_runtime_api.h", "cuda_runtime.h", "driver_types.h")
    paths = [folder / name for folder in toolchain.cuda_include_folders() for name in headers]
    return {
        name.decode() for path in paths if path.exists() for name in re.findall(rb"cuda[A-Z]\w+", path.read_bytes())
    }
