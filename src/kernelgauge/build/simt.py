"""Compile device code for the emulator."""

import re
from pathlib import Path

from kernelgauge.base import cache
from kernelgauge.build import hip, includes, instrument, runtime, syntax, toolchain
from kernelgauge.build.artifacts import EMULATOR, Image
from kernelgauge.build.device_part import device_variables
from kernelgauge.build.toolchain import CompileError
from kernelgauge.build.unit import Unit

_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__\s*\(\s*(\d+)\s*[,)]")
_VECTOR_TYPE = re.compile(r"\w*(float|double|int|half|bfloat16|short|char|long)[24]|__align__|alignas")
_FOR_32_LANES = {"tiled_partition", "thread_block_tile", "cub", "wmma"}
_CHECK_ALIGNMENT = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
_KEEP_LOADS = ["-fno-tree-sink", "-fno-tree-dce", "-fno-tree-dse", "-fno-dce", "-fno-dse"]


def build_emulated(device_source: str, kernels: dict[str, str], flags: tuple[str, ...], *, keeps_loads: bool) -> Image:
    options = [*toolchain.preprocessor_flags(flags), *_KEEP_LOADS * keeps_loads]
    lanes = hip.lanes_in(flags)
    unit = Unit(device_source)
    variables = device_variables(unit)

    def produce(folder: Path) -> None:
        names = syntax.names_in(unit.code)
        if names & {"asm", "__asm__", "__asm"}:
            raise CompileError("emulator", "error: it holds inline PTX")
        if lanes == 64 and (narrow := names & _FOR_32_LANES):
            raise CompileError("emulator", f"error: {min(narrow)} is emulated for 32 lanes only")
        libraries = [library.simt for library in includes.libraries_used(names)]
        headers = includes.include_lines([*libraries, hip.header("simt", flags)])
        body = syntax.apply(unit.source, instrument.emulate(unit)).decode()
        whole = f'{headers}#line 1 "cuda_sources"\n{body}\n{_tables(unit, kernels, variables, lanes)}'
        (folder / "image.cpp").write_text(whole, encoding="utf-8")
        checks = _CHECK_ALIGNMENT if any(map(_VECTOR_TYPE.fullmatch, names)) else []
        # No libraries are named but the emulator: the process has the rest loaded, and linking is a third of the time.
        link = ["-shared", "-nostdlib", "-x", "none", str(runtime.cuda_runtime(EMULATOR)), "-o", "image.so"]
        toolchain.run_compiler("emulator", [*runtime.simt_flags(), *checks, *options, "image.cpp", *link], folder)

    path = cache.entry("emulated", [toolchain.fingerprint(), device_source, kernels, options], produce) / "image.so"
    return Image(str(path), {stub: stub for stub in kernels}, {name: name for name in variables}, path.parent.name)


def _tables(unit: Unit, kernels: dict[str, str], variables: list[str], lanes: int | None) -> str:
    limits = f"64 * 1024, {lanes}" if lanes else "48 * 1024, 32"  # HIP needs no opting in to more shared memory
    bounds = {f.name: found[1] for f in unit.functions if (found := _LAUNCH_BOUNDS.search(f.head))}
    rows = []
    for stub, expression in kernels.items():
        name = expression.rpartition("&")[2].partition("<")[0].rpartition("::")[2].rstrip(")")
        rows.append(f'KG_KERNEL("{stub}", {bounds.get(name, 1024)}, {limits}, {expression})')
    return (
        f'#line 1 "kernels"\nKG_TABLE(KernelEntry, kg_kernels) {{ {" ".join(rows)} {{}} }};\n'
        f"KG_TABLE(VariableEntry, kg_variables) {{ {' '.join(f'KG_VARIABLE({name})' for name in variables)} {{}} }};\n"
    )
