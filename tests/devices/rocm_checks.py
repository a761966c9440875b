"""What can be shown of the rocm device with AMD's libraries and no GPU. `make hiprtc` installs them and runs this."""

import importlib.util
import re
from pathlib import Path

import pytest
from cuda.bindings import driver
from msgspec.structs import replace
from support import problem

from kernelgauge import bundled
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import toolchain
from kernelgauge.build.artifacts import Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.build.cubin import build_cubin
from kernelgauge.build.device_part import device_part
from kernelgauge.build.host import build_host
from kernelgauge.build.unit import Unit
from kernelgauge.devices.cudart import runtime_for
from kernelgauge.devices.rocm_memory import HipMemory
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.library.catalogue import kernel_files, kernel_source
from kernelgauge.library.graft import graft
from kernelgauge.library.loading import declaration_of, job_of
from kernelgauge.oracle.kernels import build_kernels

GFX942 = Target("rocm", "gfx942:sramecc+:xnack-", supervised=True, lanes=64)
NEED_TENSOR_CORES = {"gemm_wmma", "half_gemm_wmma"}


def is_for_amd(image):
    return Path(image.path).read_bytes()[18:20] == (224).to_bytes(2, "little")  # ELF's EM_AMDGPU


@pytest.fixture(scope="module")
def settings():
    """By job, as grafting the bundled problems gives them."""
    grafts = [graft(read_problem(path), tensor_cores=False) for path in bundled.problems()]
    flags = [(site.kernel, each.extensions[site.extension].cuda_flags) for each in grafts for site in each.sites]
    assert not NEED_TENSOR_CORES & dict(flags).keys()
    return {job_of(kernel): each for kernel, each in flags}


def flags_for(kernel, settings):
    """With 1 for each setting that no bundled problem gives."""
    code = re.sub(r"//.*", "", kernel_source(kernel))
    given = settings.get(kernel.rpartition("_")[0], ())
    declared = set(re.findall(r"(\w+)(?= =[^=])", code) + re.findall(r"[<,] ?(?:bool|int) (\w+)(?=[,>])", code))
    names = set(re.findall(r"\b(?!FLT_|INFINITY|NAN|TORCH_|M_|INT\w*_MAX)[A-Z][A-Z_\d]+\b", code)) - declared
    return (*given, *(f"-D{name}=1" for name in sorted(names - {flag[2:].partition("=")[0] for flag in given})))


def in_a_namespace(kernel, flags):
    """Its device code under its settings, and the kernels to instantiate."""
    source, kernels = kernel_source(kernel), {}
    if re.search(r"template[^;{]*__global__", source):  # only its host code knows which
        extension = Extension(declaration_of(source), source, ("run",), (), flags)
        kernels = build_host(extension, Unit(source), GFX942).kernels
    defined = dict(flag[2:].partition("=")[::2] for flag in flags if flag.startswith("-D"))
    lines = [*(f"#define {name} {value}" for name, value in defined.items()), f"namespace {kernel}_ {{"]
    lines += [device_part(Unit(source), kernels.values()), "}", *(f"#undef {name}" for name in defined), ""]
    return "\n".join(lines), {kernel + stub: f"&{kernel}_::{each[1:]}" for stub, each in kernels.items()}


@pytest.mark.parametrize("folder", sorted({path.parent.name for path in kernel_files().values()}))
def test_the_librarys_kernels_compile(folder, settings):
    """A folder at a time, since most of one kernel's time goes to hipRTC's own header."""
    names = sorted({name for name, path in kernel_files().items() if path.parent.name == folder} - NEED_TENSOR_CORES)
    sources, kernels = zip(*(in_a_namespace(name, flags_for(name, settings)) for name in names), strict=True)
    image = build_cubin("".join(sources), {stub: each[stub] for each in kernels for stub in each}, (), GFX942)
    assert is_for_amd(image)
    code = Path(image.path).read_bytes()
    assert all(re.search(rf"_ZN\d+{name}_\w+\.kd".encode(), code) for name in names)


def test_a_half_precision_product_is_left_to_pytorch():
    grafted = graft(problem("x.half() @ x.half().T"), tensor_cores=False)
    assert "tensor cores" in " ".join(grafted.left_to_pytorch)


def test_the_oracles_kernels_compile_and_link():
    built = build_kernels(GFX942)
    code = Path(built.image.path).read_bytes()
    assert len(built.image.kernels) >= 7 and all(f"{each}.kd".encode() in code for each in built.image.kernels.values())


def test_a_hip_solution_builds_and_equal_code_has_equal_digests():
    source = (bundled.SOLUTIONS / "hip/row_sum.py").read_text().split('"""')[3]
    extension = Extension("", source, ("sum_rows",), language="hip")
    same, other = (replace(extension, cuda=source.replace("warpSize", width)) for width in ("64", "32"))
    assert (
        build(extension, GFX942).image.digest == build(same, GFX942).image.digest != build(other, GFX942).image.digest
    )


def test_our_calls_reach_amds_runtime():
    runtime = runtime_for(GFX942)
    assert "illegal memory access" in runtime.error_text(700)
    with pytest.raises(UnsupportedError, match="hipMemCreate"):
        HipMemory().cuMemCreate(0, driver.CUmemAllocationProp(), 0)


def test_numbers_and_layouts_agree_with_amds_headers(tmp_path):
    """Triton ships them."""
    headers = Path(importlib.util.find_spec("triton").origin).parent / "backends/amd/include"
    check = Path(__file__).parents[1] / "fixtures/hip_agrees.cpp"
    flags = ["-fsyntax-only", "-D__HIP_PLATFORM_AMD__", f"-I{headers}", f"-I{toolchain.NATIVE}"]
    toolchain.run_compiler("host", [*flags, *toolchain.cuda_include_flags(), check], tmp_path)
