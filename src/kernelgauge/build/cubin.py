"""Device code as a GPU's image, by NVIDIA's compiler or AMD's."""

from pathlib import Path

import msgspec

from kernelgauge.base import cache
from kernelgauge.build import hip, hiprtc, includes, instrument, nvrtc, syntax, toolchain
from kernelgauge.build.artifacts import Image, Target
from kernelgauge.build.device_part import device_variables
from kernelgauge.build.toolchain import NATIVE
from kernelgauge.build.unit import Unit


def build_cubin(device_source: str, kernels: dict[str, str], flags: tuple[str, ...], target: Target) -> Image:
    for_amd = target.kind == "rocm"
    compiler = hiprtc if for_amd else nvrtc
    options = compiler.options(flags, target.arch)

    def produce(folder: Path) -> None:
        unit = Unit(device_source)
        names = syntax.names_in(unit.code)
        headers = [*(each.nvrtc for each in includes.libraries_used(names)), *includes.cub_headers(names)]
        headers += [str(NATIVE / "nvrtc/prelude.h"), hip.header("nvrtc", flags)]
        headers = [hiprtc.PRELUDE] if for_amd else headers
        source = unit.source
        if target.supervised:
            headers.append(str(NATIVE / "nvrtc/supervised.h"))
            source = syntax.apply(source, instrument.supervise(unit) + instrument.poison_shared(unit))
        whole = includes.include_lines(headers).encode() + b'#line 1 "cuda_sources"\n' + source + b"\n"
        variables = {name: f"&{name}" for name in device_variables(unit)}
        cubin, symbols = compiler.compile_source(whole, [*kernels.values(), *variables.values()], options)
        (folder / "image.cubin").write_bytes(cubin)
        by_stub, by_name = ({key: symbols[each] for key, each in table.items()} for table in (kernels, variables))
        (folder / "image.json").write_bytes(msgspec.json.encode(Image("", by_stub, by_name, cache.digest(cubin))))

    key = [toolchain.fingerprint(), device_source, kernels, options, target.supervised]
    key += [str(toolchain.rocm_library("hiprtc").resolve())] if for_amd else []
    folder = cache.entry("cubin", key, produce)
    image = msgspec.json.decode((folder / "image.json").read_bytes(), type=Image)
    return msgspec.structs.replace(image, path=str(folder / "image.cubin"))
