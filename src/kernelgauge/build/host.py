"""Compile and link an extension's host code."""

import contextlib
import ctypes
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelgauge.base import cache
from kernelgauge.build import hip, includes, runtime, syntax, toolchain
from kernelgauge.build.artifacts import Extension, Host, Target
from kernelgauge.build.host_part import STUB_TAG, host_part, uncut_host_part
from kernelgauge.build.toolchain import CompileError
from kernelgauge.build.unit import Unit

_STUB_TYPE = re.compile(rb"_ZTS(Z\w+E%d%s)\0" % (len(STUB_TAG), STUB_TAG.encode()))
_DRIVER_CALL = re.compile(rb"\0(cu[A-Z]\w+)(?=\0)")
# Each keeps a kernel's address for later, when another image may have been swapped in and that one unloaded.
_KEEPS_A_KERNEL = re.compile(
    r"cudaGetFuncBySymbol|cudaGetKernel|cudaKernelNodeParams(V2)?|cudaGraphNodeParams|cudaStreamBeginCapture\w*"
)


def build_host(extension: Extension, unit: Unit, target: Target) -> Host:
    """Two translation units, as in `load_inline`: what it would refuse as undeclared, so do we."""
    cpp = extension.cpp.encode(errors="replace")
    main = syntax.apply(cpp, includes.drop_supplied(cpp, standard_too=False)).decode()
    beside_kernels = host_part(unit)
    names = syntax.names_used(beside_kernels + main)
    if target.kind != "emulator" and (keeping := sorted(filter(_KEEPS_A_KERNEL.fullmatch, names))):
        raise CompileError("split", f"error: it keeps a kernel's address, by {keeping[0]}")
    if extension.functions is not None:
        bindings = "".join(f'm.def("{name}", {name});\n' for name in extension.functions)
        module = f'\n#line 1 "functions"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{\n{bindings}}}\n'
        if extension.language == "hip" and not cpp:  # it was all in `cpp_sources`
            beside_kernels += module
        else:
            main += module
    parts = [
        ("cuda_sources", beside_kernels, extension.cuda_flags, includes.hide_unincluded(unit.source)),
        ("cpp_sources", main, extension.cpp_flags, includes.hide_unincluded(cpp)),
    ]
    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(lambda part: _compile(target, *part), parts))
    links = [library.links for library in includes.libraries_used(names) if library.links and target.kind == "cuda"]
    code = b"".join(path.read_bytes() for path in objects)
    stubs = sorted({name.decode() for name in _STUB_TYPE.findall(code)})
    driver_calls = sorted({name.decode() for name in _DRIVER_CALL.findall(code)})
    inputs = [*objects, _driver_stub(driver_calls)] if driver_calls and target.kind == "cuda" else objects
    return Host(str(_link(inputs, links, target)), _kernel_expressions(stubs, unit), cache.digest(code))


def compile_uncut(extension: Extension, unit: Unit, target: Target) -> None:
    """Only for the CompileError: g++ refuses any kernel, but goes on to the rest."""
    _compile(target, "cuda_sources", uncut_host_part(unit), extension.cuda_flags, includes.hide_unincluded(unit.source))


def _driver_stub(calls: list[str]) -> Path:
    """To link against, so that building needs no driver. The real one has the same name, and is what gets loaded."""

    def produce(folder: Path) -> None:
        (folder / "stub.cpp").write_text("".join(f'extern "C" void {name}() {{}}\n' for name in calls))
        arguments = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "stub.cpp", "-o", "driver.so"]
        toolchain.run_compiler("link", arguments, folder)

    return cache.entry("driver", [toolchain.fingerprint(), calls], produce) / "driver.so"


def _compile(target: Target, label: str, source: str, flags: tuple[str, ...], preamble: str) -> Path:
    used = includes.libraries_used(syntax.names_used(source))
    headers = [library.host if target.kind == "cuda" else library.emulated_host for library in used]
    headers.append(hip.header("host", flags))
    whole = f'{includes.include_lines(headers)}{preamble}#line 1 "{label}"\n{source}\n'
    defines = toolchain.preprocessor_flags(flags)

    def produce(folder: Path) -> None:
        (folder / "part.cpp").write_text(whole, encoding="utf-8")
        common = runtime.host_flags(toolchain.standard_in(flags))
        toolchain.run_compiler("host", [*common, *defines, "-c", "part.cpp"], folder)

    return cache.entry("object", [toolchain.fingerprint(), whole, defines], produce) / "part.o"


def _link(objects: list[Path], links: list[str], target: Target) -> Path:
    def produce(folder: Path) -> None:
        libraries = [runtime.bridge(target), runtime.cuda_runtime(target), *map(toolchain.cuda_library, links)]
        search = [flag for name in links for flag in ("-Xlinker", f"-rpath={toolchain.cuda_library(name).parent}")]
        # Bound to its own definitions, so that two solutions with the same names never run each other's code.
        strict = ["-Wl,-z,defs", "-Wl,-Bsymbolic"]
        arguments: list[str | Path] = ["-shared", *strict, *objects, *libraries, *search, "-o", "host.so"]
        # gold takes a third of the time. Whatever it refuses, the usual linker judges, in words that we know.
        if target.kind == "emulator" and shutil.which("ld.gold"):
            with contextlib.suppress(CompileError):
                return toolchain.run_compiler("link", ["-fuse-ld=gold", *arguments], folder)
        return toolchain.run_compiler("link", arguments, folder)

    return cache.entry("host", [[str(path) for path in objects], links, target.kind], produce) / "host.so"


def _kernel_expressions(stubs: list[str], unit: Unit) -> dict[str, str]:
    kernel_names = [function.name for function in unit.functions if function.is_kernel]
    expressions = {}
    for stub in stubs:
        signature = _demangle(stub).removesuffix(f"::{STUB_TAG}").replace("(anonymous namespace)::", "")
        name, parameters = _split_parameters(signature.removeprefix("void "))
        overloaded = kernel_names.count(name.partition("<")[0].rpartition("::")[2]) > 1 and parameters
        expressions[stub] = f"static_cast<void (*){parameters}>(&{name})" if overloaded else f"&{name}"
    return expressions


def _split_parameters(signature: str) -> tuple[str, str]:
    depth = 0
    for position in reversed(range(len(signature)) if signature.endswith(")") else []):
        depth += (signature[position] == ")") - (signature[position] == "(")
        if depth == 0:
            return signature[:position], signature[position:]
    return signature, ""  # an extern "C" kernel's name holds no parameters


def _demangle(name: str) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    spelled: bytes | None = demangle(name.encode(), None, None, None)
    if spelled is None:
        raise CompileError("split", f"error: the kernel stub {name} can't be demangled")
    return spelled.decode()
