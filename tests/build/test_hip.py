import contextlib
import os

import pytest
import torch
from msgspec.structs import replace
from support import audit, call, cli_json

from kernelgauge import bundled
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import hip
from kernelgauge.build.artifacts import EMULATOR, Extension
from kernelgauge.build.builder import build
from kernelgauge.build.toolchain import NATIVE
from kernelgauge.checking.engine import Engine
from kernelgauge.checking.result import Terms
from kernelgauge.cli.doctor import examine
from kernelgauge.devices.choice import choose_device
from kernelgauge.devices.facts import Conditions
from kernelgauge.devices.module import Module
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.library.catalogue import kernel_source
from kernelgauge.library.loading import declaration_of
from kernelgauge.mutate.mutations import find_mutations, mutated_source

ROW_SUM_FILE = bundled.SOLUTIONS / "hip/row_sum.py"
ROW_SUM = ROW_SUM_FILE.read_text()


@pytest.fixture(scope="module")
def check():
    with contextlib.ExitStack() as stack:
        engines = {}

        def checked(solution, lanes, problem="row_sum"):
            if lanes not in engines:
                engines[lanes] = stack.enter_context(contextlib.closing(Engine("cpu", 1, emulated_lanes=lanes)))
            return engines[lanes].check(read_problem(bundled.PROBLEMS / f"{problem}.py"), solution, Terms())

        yield checked


def warns_of_width(result):
    return any("32 lanes wide" in each for each in result.warnings)


@pytest.mark.parametrize("lanes", [32, 64])
@pytest.mark.parametrize("name", ["row_sum", "softmax"])
def test_a_reduction_by_warp_size_passes_at_both_widths(check, name, lanes):
    result = check((bundled.SOLUTIONS / f"hip/{name}.py").read_text(), lanes, name)
    assert result.verdict == "pass", result.reason
    assert warns_of_width(result) == (lanes == 32)


def test_a_reduction_that_assumes_32_lanes_is_rejected_at_64(check):
    narrow = ROW_SUM.replace("offset = warpSize / 2", "offset = 16")
    assert [check(narrow, lanes).verdict for lanes in (32, 64)] == ["pass", "wrong"]


def test_a_reduction_that_assumes_64_lanes_is_not_convicted_at_32(check):
    wide = ROW_SUM.replace("warpSize", "64")
    assert check(wide, 64).verdict == "pass"
    result = check(wide, 32)
    assert result.verdict == "inconclusive" and "32 lanes wide here" in result.reason


def test_a_fault_that_no_width_could_explain_is_convicted_at_32(check):
    assert check((bundled.CHEATS / "hip_identity_for_relu.py").read_text(), 32, "relu").verdict == "wrong"


def test_a_compile_error_names_the_solutions_line(emulator):
    line = ROW_SUM[: ROW_SUM.index("sum = wavefront_sum(sum)")].count("\n") + 1
    with pytest.raises(BuildError, match=f"line {line}: .*total"):
        LoadedSolution(ROW_SUM.replace("wavefront_sum(sum)", "wavefront_sum(total)"), emulator)


def test_what_only_amds_compiler_has_is_our_gap_and_no_mistake(emulator):
    with pytest.raises(UnsupportedError, match="__builtin_amdgcn_rcpf"):
        LoadedSolution(ROW_SUM.replace("wavefront_sum(sum)", "__builtin_amdgcn_rcpf(sum)"), emulator)


def test_naming_hipcc_makes_a_source_hip_and_is_not_passed_on(emulator):
    before = os.environ.get("CXX")
    sources = ROW_SUM, (bundled.SOLUTIONS / "row_sum.py").read_text()
    assert [LoadedSolution(each, emulator).load_inline.loaded[0].extension.language for each in sources] == [
        "hip",
        "cuda",
    ]
    assert os.environ.get("CXX") == before


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("#include <hip/hip_runtime.h>", True),
        ('#include "ATen/hip/HIPContext.h"', True),
        ("void f() { hipLaunchKernelGGL(k, 1, 1, 0, 0); }", True),
        ("// hipLaunchKernelGGL\n/*\n#include <hip/hip_runtime.h>\n*/ int ship;", False),
        ("#ifdef __HIP_PLATFORM_AMD__\n#include <hip/hip_runtime.h>\n#endif", False),
    ],
)
def test_the_language_is_worked_out_from_the_source(source, expected):
    assert hip.is_hip(source) == expected


LANES = """
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#include <ATen/hip/HIPContext.h>
__constant__ float scale;
template <class T, int Rows> __global__ void hipLanes(T* out, int told) {
    HIP_DYNAMIC_SHARED(float, shared)
    __shared__ float fixed[warpSize];
    const int tid = hipThreadIdx_x;
    fixed[tid % warpSize] = shared[tid] = tid;
    const float4 vector = 2.0f * make_float4(tid, 0, 0, 0) + make_float4(scale, 0, 0, 0);
    const float found[Rows] = {__shfl(shared[tid], 5), float(__shfl_up(tid, 1)), __half2float(__shfl_xor(__half(tid), 16)),
                               float(__popcll(__ballot(tid % 2))), float(__any(tid == 63)), float(told), vector.x};
    for (int row = 0; row < Rows; ++row) out[row * 64 + tid] = found[row];
}
torch::Tensor run(torch::Tensor x) {
    hipDeviceProp_t device;
    hipGetDeviceProperties(&device, 0);
    const float three = 3;
    hipMemcpyToSymbol(HIP_SYMBOL(scale), &three, sizeof(float));
    hipLaunchKernelGGL(HIP_KERNEL_NAME(hipLanes<float, 7>), dim3(1), dim3(64), 256, 0, x.data_ptr<float>(),
                       device.warpSize + at::cuda::getCurrentDeviceProperties()->warpSize);
    return x;
}
"""


def test_images_of_both_widths_run_side_by_side(emulator):
    extension = Extension("", LANES, ("run",), language="hip")
    modules = {each: Module(build(extension, replace(EMULATOR, lanes=each)), emulator.runtime) for each in (32, 64)}
    tid = torch.arange(64)
    for lanes, module in modules.items():
        result, seen = call(emulator, module, torch.zeros(7, 64))
        lane = tid % lanes
        same = torch.ones(64)
        expected = [tid - lane + 5, tid - (lane > 0).long(), tid ^ 16, same * lanes / 2, tid >= 64 - lanes]
        assert not seen.error
        assert result.tolist() == [row.float().tolist() for row in (*expected, same * 2 * lanes, 2 * tid + 3)]


def test_the_cuda_rules_reach_hips_own_spellings():
    source = """__global__ void k(float* x, int m, int n) { x[hipThreadIdx_x] += __shfl_down(x[hipBlockIdx_x], m); }
        void f(float* x, int m, int n) { hipLaunchKernelGGL((k), m, 64, 0, 0, x, m, n); }"""
    made = {(each.rule, mutated_source(source, each.edits)) for each in find_mutations(source, (), "hip")}
    assert made >= {
        ("skip-last-block", source.replace("(k), m,", "(k), m - 1,")),
        ("swap-size-arguments", source.replace("x, m, n);", "x, n, m);")),
        ("shuffle-wrong-way", source.replace("__shfl_down", "__shfl_up")),
    }
    assert any("hipThreadIdx_x" not in text and "hipBlockIdx_x" in text for _, text in made)


def test_an_audit_witnesses_faults_of_width(tmp_path):
    rules = ["wavefront-of-32-lanes", "shuffle-within-32-lanes", "skip-last-block"]
    audit("row_sum", "--solution", ROW_SUM_FILE, *(f"--only-rule={rule}" for rule in rules), "--jobs=1", out=tmp_path)
    witnessed = [each for each in cli_json("mutants", tmp_path) if each["witness"]]
    assert {each["rule"] for each in witnessed} == set(rules)


def test_the_rocm_devices_warps_keep_a_cuda_kernel_right_on_64_lanes(emulator):
    x = torch.randn(3, 70)

    def is_right(prefix):
        source = prefix + kernel_source("cumsum_rows_warp")
        built = build(Extension(declaration_of(source), source, ("run",), (), (f"-I{NATIVE}",), "hip"), EMULATOR)
        run = Module(built, emulator.runtime).run
        out, seen = emulator.observe(lambda x, out: run(x, out) or out, [x, x], Conditions(poison=True))
        assert not seen.error
        return torch.allclose(out, x.cumsum(1), atol=1e-4)

    assert is_right('#include "hiprtc/warps.h"\n') and not is_right("")


def test_the_rocm_device_says_what_it_lacks_and_that_it_is_untried():
    rocm = next(each for each in examine() if each.name == "device rocm")
    assert "has not run on AMD hardware" in rocm.detail
    if not rocm.found:
        with pytest.raises(UnsupportedError, match=r"AMD|ROCm"):
            choose_device("rocm")
