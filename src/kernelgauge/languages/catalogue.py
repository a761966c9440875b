"""Which ways of writing a kernel a solution uses, going by its imports, and what each calls its kernels."""

import ast
import re
from collections.abc import Callable
from typing import NamedTuple

from kernelgauge.task.source import kernel_names, parse_python


class Unbuilt(NamedTuple):
    name: str
    package: str
    kernel: str = "{}"  # the pattern of a kernel's name on the GPU, around that of the function which it was made from


# We build none of these, so only a GPU can run them, and no fault can be planted in them. By module.
UNBUILT = {
    "tilelang": Unbuilt("TileLang", "tilelang", r"{}_kernel(_\d+)?"),
    "cutlass": Unbuilt("CuTe DSL", "nvidia-cutlass-dsl", r"kernel_cutlass_{}(_.*)?"),
    "helion": Unbuilt("Helion", "helion", r"_helion_{}"),
    "cuda.tile": Unbuilt("cuTile", "cuda-tile", r"{}(_Kt\d.*)?"),
    "cupy": Unbuilt("CuPy", "cupy"),
    "numba": Unbuilt("Numba", "numba", r"cudapy::.*\b{}\b.*"),
    "pycuda": Unbuilt("PyCUDA", "pycuda"),
    "tvm_ffi": Unbuilt("tvm-ffi", "'kernelgauge[tvm-ffi]'"),
}
_LIBRARIES = re.compile(r"(at|at_cuda_detail|c10|cutlass\w*|cudnn\w*|cublas\w*)::")
_INCLUDES_CUTLASS = re.compile(r'#\s*include\s*[<"]cutlass/')
# cuBLAS and PyTorch have kernels made from the same templates, but over types of their own.
_FROM_CUTLASS = re.compile(r"cutlass::(device_kernel|Kernel2?)<cutlass::(?!.*\b(at|c10|pytorch\w*)::)")


def imported_packages(source: str) -> set[str]:
    """Each by its first name and its first two. Empty if it isn't Python: whoever runs it reports that."""
    try:
        nodes = list(ast.walk(parse_python(source, "solution")))
    except SyntaxError:
        return set()
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {
        f"{node.module}.{alias.name}" for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names
    }
    return {".".join(name.split(".")[:count]) for name in names for count in (1, 2)}


def own_kernels(text: str, imported: set[str], launched: set[str]) -> Callable[[str], bool]:
    """Whether a kernel, as the driver names it, was made from this text, or is among those `launched` by Triton."""
    defined = kernel_names(text) | launched
    any_defined = f"(?:{'|'.join(defined)})"
    patterns = [re.compile(UNBUILT[each].kernel.format(any_defined)) for each in imported & UNBUILT.keys() if defined]
    uses_cutlass = bool(_INCLUDES_CUTLASS.search(text))

    def is_own(name: str) -> bool:
        name = _demangled(name).removeprefix("void ").replace("(anonymous namespace)::", "")
        if _LIBRARIES.match(name):
            return uses_cutlass and bool(_FROM_CUTLASS.match(name))
        return re.split(r"[<(]", name)[0].rpartition("::")[2] in defined or any(
            each.fullmatch(name) for each in patterns
        )

    return is_own


def _demangled(name: str) -> str:
    """The profiler leaves a very long name as it is. Of its types, only the namespace of the first is kept."""
    if not (start := re.match(r"_ZN?L?", name)):
        return name
    parts, rest = [], name[start.end() :]
    while length := re.match(r"\d+", rest):
        parts.append(rest[length.end() :][: int(length[0])])
        rest = rest[length.end() + int(length[0]) :]
    is_foreign = re.search(r"2at|3c10|pytorch", rest)
    return "::".join(parts) + f"<{parts[0]}::" * bool(parts and rest.startswith("INS_") and not is_foreign)
