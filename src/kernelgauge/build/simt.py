"""Compile device code for the emulator."""

import re
from pathlib import Path

from kernelgauge.base import cache
from kernelgauge.build import hip, includes, instrument, nvrtc, runtime, syntax, toolchain
from kernelgauge.build.artifacts import EMULATOR, Image, Target
from kernelgauge.build.device_part import device_variables
from kernelgauge.build.ptx import statements
from kernelgauge.build.toolchain import NATIVE, CompileError
from kernelgauge.build.unit import Unit

_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__\s*\(\s*(\d+)\s*[,)]")
_VECTOR_TYPE = re.compile(r"\w*(float|double|int|half|bfloat16|short|char|long)[24]|__align__|alignas")
_FOR_32_LANES = {"tiled_partition", "thread_block_tile", "cub", "wmma"}
_CHECK_ALIGNMENT = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
_KEEP_LOADS = ["-fno-tree-sink", "-fno-tree-dce", "-fno-tree-dse", "-fno-dce", "-fno-dse"]
_WATCH = ["-O0", "-g1", "-fsanitize=thread", "-DKG_WATCHED"]
_PTX_HEADER = str(NATIVE / "simt/ptx/ptx.h")
_END_OF_HEADERS = "kg_end_of_headers"


def build_emulated(device_source: str, kernels: dict[str, str], flags: tuple[str, ...], target: Target) -> Image:
    defines = [*_compiler_macros(flags), *toolchain.preprocessor_flags(flags)]
    lanes = hip.lanes_in(flags)
    unit = Unit(device_source)
    variables = device_variables(unit)

    def produce(folder: Path) -> None:
        names = syntax.names_in(unit.code)
        has_ptx = bool(names & statements.KEYWORDS)
        if has_ptx and lanes:
            raise CompileError("emulator", "error: it holds inline assembly for an AMD GPU")
        if lanes == 64 and (narrow := names & _FOR_32_LANES):
            raise CompileError("emulator", f"error: {min(narrow)} is emulated for 32 lanes only")
        libraries = [library.simt for library in includes.libraries_used(names)]
        headers = includes.include_lines([*libraries, hip.header("simt", flags)])
        body = syntax.apply(unit.source, instrument.emulate(unit)).decode()
        # PTX swizzles addresses, and so counts on a GPU's alignment. Without it, the end lies closer to its guard.
        tables = _tables(unit, kernels, variables, lanes, shared_alignment=1024 if has_ptx else 16)
        code = f'#line 1 "cuda_sources"\n{body}\n{tables}'
        if has_ptx:
            code = includes.include_lines([_PTX_HEADER]) + statements.translate(_expand(headers, code, defines, folder))
        (folder / "image.cpp").write_text(headers + code, encoding="utf-8")
        # Once expanded, the solution's macros could only get in the way of our headers' names.
        options = [
            each for each in defines if not (has_ptx and each.startswith("-D"))
        ] + _KEEP_LOADS * target.keeps_loads
        checks = _CHECK_ALIGNMENT if any(map(_VECTOR_TYPE.fullmatch, names)) else []
        checks = _WATCH if target.watched else checks
        # No libraries are named but the emulator: the process has the rest loaded, and linking is a third of the time.
        link = ["-shared", "-nostdlib", "-x", "none", str(runtime.cuda_runtime(EMULATOR)), "-o", "image.so"]
        toolchain.run_compiler("emulator", [*runtime.simt_flags(), *checks, *options, "image.cpp", *link], folder)

    key = [toolchain.fingerprint(), device_source, kernels, defines, target.keeps_loads, target.watched]
    path = cache.entry("emulated", key, produce) / "image.so"
    return Image(str(path), {stub: stub for stub in kernels}, {name: name for name in variables}, path.parent.name)


def _compiler_macros(flags: tuple[str, ...]) -> list[str]:
    """Code that is kept for a recent nvcc, or for sm_90a, must not be left out in silence."""
    major, minor = nvrtc.version().split(".")
    features = ["-D__CUDA_ARCH_FEAT_SM90_ALL"] * any("_90a" in flag for flag in flags)
    return [f"-D__CUDACC_VER_MAJOR__={major}", f"-D__CUDACC_VER_MINOR__={minor}", *features]


def _expand(headers: str, code: str, defines: list[str], folder: Path) -> str:
    """The code with its macros expanded, since they often piece an `asm` statement together."""
    source, expanded = folder / "image.cpp", folder / "image.ii"
    source.write_text(f"{headers}{_END_OF_HEADERS}\n{code}", encoding="utf-8")
    toolchain.run_compiler("emulator", [*runtime.simt_flags(), *defines, "-E", "-P", source, "-o", expanded], folder)
    text = expanded.read_text(encoding="utf-8", errors="replace")
    expanded.unlink()
    return text.partition(_END_OF_HEADERS)[2]


def _tables(unit: Unit, kernels: dict[str, str], variables: list[str], lanes: int | None, shared_alignment: int) -> str:
    limits = f"64 * 1024, {lanes}" if lanes else "48 * 1024, 32"  # HIP needs no opting in to more shared memory
    bounds = {f.name: found[1] for f in unit.functions if (found := _LAUNCH_BOUNDS.search(f.head))}
    rows = []
    for stub, expression in kernels.items():
        name = expression.rpartition("&")[2].partition("<")[0].rpartition("::")[2].rstrip(")")
        rows.append(f'KG_KERNEL("{stub}", {bounds.get(name, 1024)}, {limits}, {shared_alignment}, {expression})')
    return (
        f'#line 1 "kernels"\nKG_TABLE(KernelEntry, kg_kernels) {{ {" ".join(rows)} {{}} }};\n'
        f"KG_TABLE(VariableEntry, kg_variables) {{ {' '.join(f'KG_VARIABLE({name})' for name in variables)} {{}} }};\n"
    )
