"""The fast build, on the idioms that public solutions use."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import GOOD, call, load, load_kernel

from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import toolchain
from kernelgauge.build.artifacts import EMULATOR, Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.build.launches import rewrite_launches
from kernelgauge.devices.module import Module
from kernelgauge.languages.loading import LoadedSolution

X = torch.linspace(-2, 2, 64)
TWICE = "__global__ void twice(const float* x, float* out) { out[threadIdx.x] = 2 * x[threadIdx.x]; }"
POINTERS = "x.data_ptr<float>(), out.data_ptr<float>()"


def host(statements, device_code=TWICE):
    return f"{device_code}\ntorch::Tensor run(torch::Tensor x) {{ auto out = torch::empty_like(x);\n{statements}\nreturn out; }}"


DOUBLING = {
    "dispatch over a template": host(
        """AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.type(), "twice", ([&] {
            twice<scalar_t, 2><<<1, 64>>>(x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>()); }));""",
        """template <typename T, int Factor> __global__ void __launch_bounds__(64) twice(const T* __restrict__ x, T* out) {
            out[threadIdx.x] = x[threadIdx.x] * T(Factor); }""",
    ),
    "overloads in a namespace": host(
        f"ops::twice<<<1, 64>>>({POINTERS});",
        f"namespace ops {{ {TWICE} __global__ void twice(const int* x, int* out, int = 0) {{}} }}",
    ),
    "static and anonymous": host(f"twice<<<1, 64>>>({POINTERS});", f"namespace {{ static {TWICE} }}"),
    "extern C": host(f"twice<<<1, 64>>>({POINTERS});", f'extern "C" {TWICE}'),
    "launch in a macro": host(
        "LAUNCH(64);", f"{TWICE}\n#define LAUNCH(n) \\\n  twice<<<1, \\\n (n) >> 0>>>({POINTERS})"
    ),
    "loop and qualifier macros": host(
        f"twice<<<2, 8>>>({POINTERS}, 64);",
        """#define DEVICE __device__ __forceinline__
        #define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
        DEVICE float doubled(float x) { return x + x; }
        __global__ void twice(const float* x, float* out, int n) { EACH(i, n) { out[i] = doubled(x[i]); } }""",
    ),
    "a struct and a functor as arguments": host(
        "Held held{x}; apply<<<1, 64>>>(View{held.tensor.data_ptr<float>()}, out.data_ptr<float>(), Scale{2});",
        """struct Held { torch::Tensor tensor; };
        typedef struct { const float* data; } View;
        struct Scale { float by; __device__ float operator()(float x) const { return by * x; } };
        template <class F> __global__ void apply(View x, float* out, F f) { out[threadIdx.x] = f(x.data[threadIdx.x]); }""",
    ),
    "constant memory": host(
        f"float two[] = {{2}}; cudaMemcpyToSymbol(factor, two, 4); twice<<<1, 64>>>({POINTERS});",
        "__constant__ float factor[4];" + TWICE.replace("2 *", "factor[0] *"),
    ),
    "checks, guards and a named stream": host(
        f"""TORCH_CHECK(x.is_cuda() && x.dtype() == torch::kFloat32 && x.is_contiguous(), "sizes ", x.sizes());
        const at::cuda::OptionalCUDAGuard guard(device_of(x));
        twice<<<dim3(1), 64, 0, at::cuda::getCurrentCUDAStream()>>>({POINTERS});
        C10_CUDA_KERNEL_LAUNCH_CHECK();""",
        "#include <ATen/cuda/CUDAContext.h>\n#include <c10/cuda/CUDAGuard.h>\n#include <cublas_v2.h>\n" + TWICE,
    ),
    "opt-in shared memory": host(
        f"""cudaFuncSetAttribute(twice, cudaFuncAttributeMaxDynamicSharedMemorySize, 99000);
        twice<<<1, 64, 99000>>>({POINTERS});"""
    ),
    "accessors": host(
        "twice<<<1, 64>>>(x.view({8, 8}).packed_accessor32<float, 2, torch::RestrictPtrTraits>(), out.data_ptr<float>());",
        """__global__ void twice(torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits> x, float* out) {
            out[threadIdx.x] = 2 * x[threadIdx.x / x.size(1)][threadIdx.x % 8]; }""",
    ),
    "the standard library in a kernel": host(
        f"twice<<<1, 64>>>({POINTERS});",
        "#include <limits>\n#include <cmath>\n#include <vector>\nusing namespace std;\nconstexpr float two() { return 2; }"
        + TWICE.replace("2 *", "std::max(two(), -std::numeric_limits<float>::infinity()) * min(1, 2) *"),
    ),
    "cuBLAS": host(
        """cublasHandle_t handle; cublasCreate(&handle);
        auto two = torch::eye(8, x.options()) * 2; const float one = 1, zero = 0;
        cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, 8, 8, 8, &one, two.data_ptr<float>(), 8, x.data_ptr<float>(), 8,
                    &zero, out.data_ptr<float>(), 8);
        cublasDestroy(handle);""",
        "#include <cublas_v2.h>",
    ),
    "cuBLAS's outer product": host(
        """cublasHandle_t handle; cublasCreate(&handle);
        auto ones = torch::ones({3}, x.options()), rows = x.repeat({3, 1}); const float one = 1;
        cublasSger(handle, 64, 3, &one, x.data_ptr<float>(), 1, ones.data_ptr<float>(), 1, rows.data_ptr<float>(), 64);
        cublasDestroy(handle); out = rows[2];""",
        "#include <cublas_v2.h>",
    ),
    "ATen operators": host(
        """auto square = x.view({8, -1}).transpose(0, 1).contiguous().t().to(torch::kFloat64);
        auto [top, where] = square.max(1, true);
        auto nothing = (top - torch::amax(square, {1}, true)).sum().item<float>() + where.min().item<int>() - 7;
        auto same = torch::conv2d(square.unsqueeze(0).unsqueeze(0), torch::ones({1, 1, 1, 1}, square.options()), {}, 1, 0);
        auto parts = torch::cat({same.slice(2, 0, 3), same.slice(2, 3)}, 2).chunk(2, 2);
        out.copy_((2 * torch::stack(parts) + nothing).reshape(x.sizes())).mul_(1);""",
        "",
    ),
}


@pytest.mark.parametrize("idiom", DOUBLING)
def test_an_idiom_builds_and_runs(device, idiom):
    result, seen = call(device, load(device, DOUBLING[idiom]), X)
    assert seen.error is None
    assert torch.equal(result, 2 * X)


def test_a_solutions_own_module_takes_keywords_optionals_lists_and_tuples(device):
    cpp = """
    std::tuple<torch::Tensor, std::vector<int64_t>> f(const torch::Tensor& x, c10::optional<torch::Tensor> bias,
                                                      std::vector<int64_t> shape, double scale) {
        return {(bias.has_value() ? x + *bias : x).view(shape) * scale, x.sizes().vec()};
    }
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
        m.def("f", &f, "doc", py::arg("x"), py::arg("bias"), py::arg("shape"), py::arg("scale") = 3.0);
        m.def("g", [](int n) { return n + 1; });
    }"""
    module = Module(build(Extension(cpp, ""), device.target), device.runtime)
    result, sizes = module.f(X, None, shape=(8, 8))
    assert torch.equal(result, X.view(8, 8) * 3)
    assert (sizes, module.g(1)) == ([64], 2)
    for wrong in ((None, None, [64]), (X, None), (X, None, [6.4])):
        with pytest.raises(TypeError):
            module.f(*wrong)


def test_flags_define_macros(device):
    module = load(device, host(f"twice<<<1, 64>>>({POINTERS});", TWICE.replace("2", "BY")), flags=("-O3", "-DBY=5"))
    assert torch.equal(call(device, module, X)[0], 5 * X)


def test_a_failed_check_reaches_python_with_its_message(device):
    _, seen = call(device, load(device, host('TORCH_CHECK(x.dim() == 2, "got ", x.dim());')), X)
    assert seen.error == "RuntimeError: got 1"


def test_two_sources_with_the_same_names_each_run_their_own_code(device):
    with ThreadPoolExecutor() as pool:
        modules = list(pool.map(lambda by: load_kernel(device, f"out[tid] = {by} * x[tid];"), (3, 4)))
    assert [call(device, module, X)[0][-1] for module in modules * 2] == [6, 8, 6, 8]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fmaxf(x[i], 0.0f)", "fmaxf(x[j], 0.0f)", r'line 11: identifier "j" is undefined'),
        ("x.numel()", "x.nummel()", "line 17: .*nummel"),
        ("    return out;", "    C10_CUDA_KERNEL_LAUNCH_CHECK(); return out;", "line 21: .*include <c10/cuda"),
        ("rectify(torch::Tensor x);", "rectify(torch::Tensor x, int);", "undefined reference"),
        ("<torch/extension.h>", "<torch/extensoin.h>", "line 7: .*extensoin"),
    ],
)
def test_a_mistake_is_the_solutions_and_names_its_line(device, old, new, message):
    with pytest.raises(BuildError, match=message):
        LoadedSolution(GOOD.replace(old, new), device)


@pytest.mark.parametrize(
    "source",
    [
        host("out = torch::special::erfcx(x);"),
        host("out = x.nanmedian();"),
        host("cublasHandle_t handle; cublasSscal(handle, 0, nullptr, nullptr, 1);", "#include <cublas_v2.h>"),
        host("cublasHandle_t handle; int side = CUBLAS_SIDE_LEFT;", "#include <cublas_v2.h>"),
        host("k<<<1, 1>>>();", "#define MAKE(name) __global__ void name() { int i = threadIdx.x; }\nMAKE(k)"),
    ],
)
def test_a_gap_of_ours_is_never_the_solutions_mistake(source):
    with pytest.raises(UnsupportedError):
        build(Extension("torch::Tensor run(torch::Tensor x);", source, ("run",)), EMULATOR)


def test_a_gap_falls_back_to_the_real_load_inline(device):
    if device.emulated:
        pytest.skip("the real load_inline needs a GPU")
    source = GOOD.replace("return out;", "return torch::special::expit(out);")
    solution = LoadedSolution(source, device)
    assert solution.load_inline.loaded[0].module is None
    assert torch.allclose(sys.modules["solution"].ModelNew()(X.cuda()).cpu(), X.relu().sigmoid())


def test_equal_machine_code_has_one_digest():
    def digest(body):
        return build(Extension("", f"__global__ void k(float* x) {{ {body} }}", ()), Target("cuda")).digest

    assert digest("*x = *x + 1;") == digest("float y = 1 + *x;\n*x = y;") != digest("*x = *x + 2;")


def test_a_damaged_cache_entry_is_built_again(emulator):
    extension = Extension("", "__global__ void damaged(float* x) { *x = 7; }", ())
    image = Path(build(extension, EMULATOR).image.path)
    whole = image.read_bytes()
    image.write_bytes(bytes(len(whole)))
    assert Path(build(extension, EMULATOR).image.path).read_bytes() == whole


@pytest.mark.parametrize("victim", ["$$", "$PPID"], ids=["the compiler", "its shell"])
def test_a_compiler_that_is_killed_is_not_the_sources_fault(tmp_path, monkeypatch, victim):
    (tmp_path / "c++").write_text(f"#!/bin/sh\nkill -KILL {victim}\n")
    (tmp_path / "c++").chmod(0o755)
    monkeypatch.setattr(toolchain, "compiler", lambda: str(tmp_path / "c++"))
    with pytest.raises(UnsupportedError, match="compiler was killed"):
        toolchain.run_compiler("host", [], tmp_path)


def test_a_build_killed_halfway_leaves_no_stale_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELGAUGE_CACHE", str(tmp_path))
    script = "from kernelgauge.build import cache; import time; cache.entry('k', 1, lambda f: (print(flush=True), time.sleep(60)))"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as builder:
        builder.stdout.readline()
        builder.kill()
    assert (cache.entry("k", 1, lambda folder: (folder / "made").write_text(str(time.time()))) / "made").exists()


@pytest.mark.parametrize(
    "callee", ["k", "a::b::k", "k<float, (N > 2)>", "k<T<int>>", "name##_kernel", "(*k)", "table[i]"]
)
def test_a_launch_is_rewritten_whatever_names_its_kernel(callee):
    rewritten = rewrite_launches(f"if (a) {callee} <<<f<1>(x), n >> 1>>> (p); // k<<<1, 1>>>()".encode())
    assert rewritten.decode() == f"if (a) kg::configure(f<1>(x), n >> 1) ? (void)0 : {callee}  (p); // k<<<1, 1>>>()"


@given(st.lists(st.sampled_from(["<<<", ">>>", "(", ")", "k", "::", "<", ">", "\n", '"', "/*", ";", "é", " ", "]"])))
def test_rewriting_launches_keeps_the_count_of_lines(tokens):
    source = "".join(tokens).encode()
    assert rewrite_launches(source).count(b"\n") == source.count(b"\n")
