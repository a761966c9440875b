"""The names in the headers that the real build would read. What is in none of them is not something that we lack."""

import functools
import re
from pathlib import Path

import msgspec

from kernelgauge.base import cache
from kernelgauge.build import includes, syntax, toolchain

_TORCH_HEADERS = ["ATen/*.h", "ATen/core/*.h", "ATen/cuda/*h", "ATen/cuda/detail/*h", "c10/**/*.h", "pybind11/**/*.h"]
_TORCH_HEADERS += ["torch/*.h", "torch/csrc/api/include/**/*.h", "torch/headeronly/**/*.h"]
_INDEXED = re.compile(r"(ATen(/core|/ops|/cuda(/detail)?)?|torch)/[^/]+|(c10|pybind11|torch/headeronly)/.*")
_CUDA_HEADERS = ["*.h", "*.hpp", "crt/*", "cooperative_groups/**/*.h"]


class Names(msgspec.Struct):
    anywhere: set[str]
    unqualified: set[str]  # macros, and what is declared outside every namespace


def cover(source: str) -> bool:
    """Whether they hold all that this source's includes declare, where we stand in for those."""
    headers = (found[1].decode(errors="replace") for found in includes.directives(source.encode(errors="replace")))
    return all(_INDEXED.fullmatch(header) for header in headers if includes.is_in_torch(header))


@functools.cache
def real_names() -> Names:
    torch_folder = next(iter(toolchain.torch_include_folders()), Path("/nonexistent"))

    def produce(folder: Path) -> None:
        toolchain.run_compiler("host", ["-std=c++20", "-E", "-P", "-dD", standard, "-o", "standard.ii"], folder)
        headers = [folder / "standard.ii", *(path for each in _TORCH_HEADERS for path in torch_folder.glob(each))]
        headers += [path for root in cuda_folders for each in _CUDA_HEADERS for path in root.glob(each)]
        names = Names({path.stem for path in torch_folder.glob("ATen/ops/*.h")}, set())
        for path in (each for each in headers if each.name != "RegistrationDeclarations.h"):  # a list, never included
            code = syntax.code_only(path.read_bytes())
            names.anywhere |= syntax.names_in(code)
            by_macro = re.search(rb"(?m)^\s*\w*(BEGIN_NAMESPACE|NAMESPACE_BEGIN)", code)  # all of it is in a namespace
            names.unqualified |= (
                set(syntax.macros_in(code)) if by_macro else syntax.outer_names(code, in_namespaces=False)
            )
        (folder / "standard.ii").unlink()
        (folder / "names.json").write_bytes(msgspec.json.encode(names))

    standard, cuda_folders = toolchain.NATIVE / "host/standard_library.h", toolchain.cuda_include_folders()
    stamp = torch_folder.stat().st_mtime_ns if torch_folder.exists() else 0
    folder = cache.entry("names", [toolchain.fingerprint(), str(torch_folder), stamp], produce)
    return msgspec.json.decode((folder / "names.json").read_bytes(), type=Names)


@functools.cache
def stood_in_for() -> set[str]:
    """What our own headers declare, perhaps otherwise than the real ones do."""
    paths = [path for part in ("host", "nvrtc", "shared") for path in (toolchain.NATIVE / part).glob("*.h")]
    return set().union(*(syntax.outer_names(syntax.code_only(path.read_bytes())) for path in paths))
