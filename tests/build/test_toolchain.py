"""Whatever the real toolchain accepts must build, or be inconclusive. Only a certain mistake is a build error."""

import importlib.util
import random
import shutil
import types

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import call, load

from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import files, flags, syntax, toolchain
from kernelgauge.build.artifacts import EMULATOR, Extension, Target
from kernelgauge.build.builder import build
from kernelgauge.compat.patching import undone_afterwards
from kernelgauge.compat.tvm_ffi_builds import tvm_ffi_builds_through
from kernelgauge.devices.choice import require_versions
from kernelgauge.languages.load_inline import LoadInline

H100 = Target("cuda", "sm_90")
X = torch.linspace(-2, 2, 64)
DECLARATION = "torch::Tensor run(torch::Tensor x);"
TWICE = """__global__ void twice(const float* x, float* out) {
    const int i = threadIdx.x;
    out[i] = 2 * x[i];
}
torch::Tensor run(torch::Tensor x) {
    auto out = torch::empty_like(x);
    twice<<<1, 64>>>(x.data_ptr<float>(), out.data_ptr<float>());
    return out;
}
"""
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")


def stand_in(device, scratch=None):
    return LoadInline(device, lambda extension: build(extension, device.target), scratch)


def run(device, module, x=X):
    result, seen = call(device, module, x)
    assert seen.error is None
    return result


def compile_for_h100(cuda, cuda_flags=()):
    return build(Extension(DECLARATION, cuda, ("run",), (), cuda_flags), H100)


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in texts if name.endswith((".cu", ".cpp"))]


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("2 * x[i]", "2 * x[size]", 3, '"size" is undefined'),
        ("2 * x[i]", "TILE_WIDTH * x[i]", 3, '"TILE_WIDTH" is undefined'),
        ("out[i] =", "__syncthread(); out[i] =", 3, "__syncthread"),
        ("threadIdx.x;", "threadIdx.x", 3, 'expected a ";"'),
        ("threadIdx.x;", "threadIdx.x; int i;", 2, "already been declared"),
        ("out[i] = 2", "x[i] = 2", 3, "modifiable lvalue"),
        ("threadIdx.x;", "threadIdx.x; __shared__ float tile[i];", 2, "constant value"),
        ("x[i];\n}", "x[i];\n", 1, "no partner|not allowed here"),
        ("<<<1, 64", "<<<blocks, 64", 7, "'blocks' was not declared"),
        ("empty_like(x);", "empty_like(x)", 7, "expected"),
        (", out.data_ptr<float>()", "", 7, "too few arguments"),
        ("out.data_ptr<float>()", "out.data_ptr<int>()", 7, "cannot convert"),
        ("out.data_ptr<float>()", "out", 7, "cannot convert"),
    ],
)
def test_an_ordinary_mistake_is_blamed_at_its_line(old, new, line, message):
    with pytest.raises(BuildError, match=message) as refusal:
        compile_for_h100(TWICE.replace(old, new))
    assert refusal.value.where[1] == line


def test_a_function_that_the_cpp_source_never_declares_is_a_mistake():
    with pytest.raises(BuildError, match="'run' was not declared"):
        build(Extension("", TWICE, ("run",)), H100)


# nvcc takes each of these. The first text goes before the kernel, and the second in place of `2 * x[i]`.
VALID = {
    "a macro of PyTorch's as a qualifier": ("C10_HOST_DEVICE float two() { return 2; }", "two() * x[i]"),
    "a macro of PyTorch's as a loop": (
        "#include <ATen/cuda/detail/KernelUtils.h>\n__device__ int f() { CUDA_KERNEL_LOOP(j, 1) {} return 2; }",
        "f() * x[i]",
    ),
    "a function that a macro writes": (
        "#define MAKE(name) __device__ float name##_of(float x) { return x * blockDim.y; }\nMAKE(one)",
        "2 * one_of(x[i])",
    ),
    "a type of the C library's": ("", "uint_fast8_t(2) * x[i]"),
    "the standard library without its namespace": ("#include <array>\nusing namespace std;", "array<int, 1>{2}[0]"),
    "a float rounded to fp8": ("", "float(c10::Float8_e4m3fn(x[i]))"),
    "CUB's device-wide calls": (
        "#include <cub/cub.cuh>\nvoid f(float* x, size_t n) { cub::DeviceReduce::Sum(nullptr, n, x, x, 1); }",
        "x[i]",
    ),
}


@pytest.mark.parametrize("case", VALID)
def test_what_the_fast_build_lacks_is_never_blamed_on_the_solution(case):
    before, value = VALID[case]
    with pytest.raises(UnsupportedError):
        compile_for_h100(f"{before}\n{TWICE.replace('2 * x[i]', value)}")


def test_an_error_that_an_unknown_flag_may_allow_is_not_blamed():
    with pytest.raises(UnsupportedError):
        compile_for_h100(TWICE + "int* p = (void*)0;", ("-Xcompiler", "-fpermissive"))


def test_sources_that_once_misled_the_cut_now_run(device):
    source = """
    #include <type_traits>
    #ifdef __CUDACC__
    #define BOTH __host__ __device__
    BOTH inline int threads() { return 64; }
    #endif
    #define ONCE(...) { __VA_ARGS__ }
    template <class T> __device__ std::enable_if_t<std::is_floating_point_v<T>, T> scaled(T x) {
        static_assert(std::is_same_v<int64_t, long>);
        ONCE(_Pragma("unroll") for (int j = 0; j < 1; ++j) { x = BY * x + PLUS; } return x;)
    }
    struct Plan { int blocks; };
    extern "C" int unused() { return 0; }
    """ + TWICE.replace("2 * x[i]", "scaled(x[i])").replace("<<<1, 64", "<<<Plan{1}.blocks, threads()")
    module = load(device, source + 'extern "C" void last() {}', flags=("-D", "BY=3", "--define-macro", "PLUS=0"))
    assert torch.equal(run(device, module), 3 * X)


def test_cpp_20_builds_for_the_host_and_the_device(device):
    concept = "template <class T> concept Small = sizeof(T) <= 4;\ntemplate <Small T> constexpr T two() { return 2; }\n"
    cpp = f"#include <span>\n{DECLARATION}\nint count(std::vector<int> v) {{ return std::span(v).size(); }}"
    cuda = concept + TWICE.replace("2 *", "two<float>() *")
    module = stand_in(device)("new", cpp, cuda, functions={"run": "", "count": "doc"}, extra_cflags=["-std=c++20"])
    assert torch.equal(run(device, module), 2 * X)
    assert module.count([5, 6]) == 2


def test_headers_are_included_by_absolute_path(device, tmp_path):
    write(tmp_path, {"two.cuh": "__device__ inline float two() { return 2; }"})
    theirs = '#include </opt/theirs/cuda/include/cuda_fp16.h>\n#include "/usr/include/math.h"\n'
    cuda = f'{theirs}#include "{tmp_path}/two.cuh"\n' + TWICE.replace("2 *", "two() *")
    module = stand_in(device)("absolute", DECLARATION, cuda, functions="run", extra_ldflags=["-lcuda", ""])
    assert torch.equal(run(device, module), 2 * X)


def unit_that_scales(name, factor):
    kernel = TWICE.replace("2 *", "kFactor * UNIT * one() *").replace("run(", f"{name}(")
    return (
        f'#include "shared.h"\n#define UNIT {factor} / {factor}\nconstexpr float kFactor = {factor};\nstatic {kernel}'
    )


FILES = {
    "include/shared.h": '#pragma once\n#include <torch/extension.h>\n#include "one.cuh"\n'
    "torch::Tensor first(torch::Tensor x);\ntorch::Tensor second(torch::Tensor x);",
    "include/one.cuh": "#ifndef ONE\n#define ONE\n#ifdef __CUDACC__\n__device__ inline float one() { return 1; }\n#endif\n#endif",
    "first.cu": unit_that_scales("first", 2),
    "second.cu": unit_that_scales("second", 4),
    "main.cpp": '#include "shared.h"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {\n'
    'm.def("run", [](torch::Tensor x) { return second(first(x)); }); }',
}


def test_files_that_use_the_same_private_names_load_as_one_module(device, tmp_path):
    with undone_afterwards():
        stand_in(device).install()
        from torch.utils.cpp_extension import load as load_files

        module = load_files("files", write(tmp_path, FILES), extra_include_paths=[str(tmp_path / "include")])
    assert torch.equal(run(device, module), 8 * X)


def test_a_mistake_in_a_file_names_the_file_and_its_line(device, tmp_path):
    sources = write(tmp_path, FILES | {"second.cu": FILES["second.cu"].replace("x[i]", "x[j]")})
    with pytest.raises(BuildError, match=r'second\.cu:6: identifier "j"'):
        stand_in(device).load("files", sources, [f"-I{tmp_path}/include"], ["-I", f"{tmp_path}/include"])


def test_a_header_that_two_files_set_up_differently_is_not_merged(tmp_path):
    texts = {f"{n}.cu": f'#define TILE {n}\n#include "tile.h"' for n in (16, 32)}
    with pytest.raises(UnsupportedError, match="TILE differs"):
        files.Flattener([]).files(write(tmp_path, texts | {"tile.h": "#pragma once\nconst int tile = TILE;"}))


def test_every_flattened_line_is_traced_to_where_it_stood(tmp_path):
    rng, names = random.Random(0), [f"{n}.h" for n in range(6)]
    for _ in range(20):
        for name in names:
            lines = [f'#include "{rng.choice(names)}"' if rng.random() < 0.3 else f"@{name}:{n}" for n in range(2, 9)]
            (tmp_path / name).write_text("\n".join(["#pragma once", *lines]))
        text = files.Flattener([]).files([tmp_path / names[0]])
        marks = [(number, line[1:]) for number, line in enumerate(text.split("\n"), 1) if line.startswith("@")]
        assert [files.origin(text, number) for number, _ in marks] == [place for _, place in marks]
        assert len({place for _, place in marks}) == len(marks)


def test_cubs_block_primitives_sort_stably_and_scan(device):
    source = """
    #include <cub/block/block_radix_sort.cuh>
    #include <cub/block/block_scan.cuh>
    #include <cub/block/block_load.cuh>
    #include <cub/block/block_store.cuh>
    using Sort = cub::BlockRadixSort<float, 64, 4, int>;
    using Scan = cub::BlockScan<int, 64, cub::BLOCK_SCAN_WARP_SCANS>;
    struct Storage { typename Sort::TempStorage sort; typename Scan::TempStorage scan; };
    __global__ void sort(const float* x, float* out) {
        __shared__ Storage storage;
        float keys[4]; int places[4], sums[4];
        cub::BlockLoad<float, 64, 4>().Load(x, keys);
        for (int i = 0; i < 4; ++i) places[i] = 4 * threadIdx.x + i;
        Sort(storage.sort).SortDescending(keys, places);
        Scan(storage.scan).ExclusiveSum(places, sums);
        for (int i = 0; i < 4; ++i) out[256 + 4 * threadIdx.x + i] = sums[i];
        __syncthreads();
        Sort(storage.sort).SortBlockedToStriped(keys, places);
        cub::BlockStore<float, 64, 4, cub::BLOCK_STORE_STRIPED>().Store(out, keys);
    }
    torch::Tensor run(torch::Tensor x) {
        auto out = torch::empty({2, 256}, x.options());
        sort<<<1, 64>>>(x.data_ptr<float>(), out.data_ptr<float>());
        return out;
    }"""
    x = torch.randint(-20, 20, (256,), generator=torch.Generator().manual_seed(0)) / 4
    places = x.argsort(descending=True, stable=True)
    expected = torch.stack([x.sort().values, (places.cumsum(0) - places).float()])
    assert torch.equal(run(device, load(device, source), x), expected)


def test_every_fp8_code_is_read_as_pytorch_reads_it(device):
    source = """
    template <class T> __global__ void widen(const T* x, float* out) { out[threadIdx.x] = x[threadIdx.x]; }
    torch::Tensor run(torch::Tensor codes) {
        auto out = torch::empty({2, 256}, codes.options().dtype(at::kFloat));
        auto first = codes.to(at::kFloat8_e4m3fn), second = codes.to(at::kFloat8_e5m2);
        widen<<<1, 256>>>((const at::Float8_e4m3fn*)codes.data_ptr(), out[0].data_ptr<float>());
        widen<<<1, 256>>>((const at::Float8_e5m2*)codes.data_ptr(), out[1].data_ptr<float>());
        TORCH_CHECK(first.data_ptr<at::Float8_e4m3fn>() && second.element_size() == 1 && second.is_floating_point());
        return out;
    }"""
    codes = torch.arange(256).to(torch.uint8)
    expected = torch.stack([codes.view(dtype).float() for dtype in (torch.float8_e4m3fn, torch.float8_e5m2)])
    torch.testing.assert_close(run(device, load(device, source), codes), expected, rtol=0, atol=0, equal_nan=True)


HOPPER = """
#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda/barrier>
__global__ void __cluster_dims__(1, 1, 1) twice(const __grid_constant__ CUtensorMap map, float* out, int by) {
    __shared__ alignas(128) float tile[64];
    __shared__ alignas(8) uint64_t arrived;
    const unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrived);
    cudaGridDependencySynchronize();
    asm volatile("wgmma.fence.sync.aligned;");
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" :: "r"(barrier) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 256;" :: "r"(barrier) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];"
                     :: "r"(to), "l"(&map), "r"(barrier) : "memory");
    }
    __syncthreads();
    unsigned done = 0;
    for (int tries = 0; tries < 1000 && !done; ++tries)
        asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}"
                     : "=r"(done) : "r"(barrier) : "memory");
    if (threadIdx.x < 64) out[threadIdx.x] = by * tile[threadIdx.x];
}
torch::Tensor run(torch::Tensor x) {
    auto out = torch::empty_like(x);
    CUtensorMap map;
    const cuuint64_t sizes[] = {8, 8}, strides[] = {32};
    const cuuint32_t box[] = {8, 8}, steps[] = {1, 1};
    PFN_cuTensorMapEncodeTiled_v12000 encode = cuTensorMapEncodeTiled;
    TORCH_CHECK(CUDA_SUCCESS == encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, x.data_ptr(), sizes, strides, box, steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    cudaLaunchConfig_t config = {dim3(1), dim3(128)};
    TORCH_CHECK(cudaLaunchKernelEx(&config, twice, map, out.data_ptr<float>(), 2L) == cudaSuccess);
    return out;
}"""


def test_wgmma_and_tma_stay_on_the_fast_build(device, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0;9.0a")
    if device.target.kind == "cuda" and device.target.arch == "sm_90":
        module = stand_in(device)("hopper", DECLARATION, HOPPER, functions=["run"], extra_ldflags=["-lcuda"])
        assert torch.equal(run(device, module), 2 * X)
        return
    asked = []
    with pytest.raises(UnsupportedError):
        LoadInline(device, lambda each: build(asked.append(each) or each, EMULATOR))(
            "hopper", DECLARATION, HOPPER, None, "run"
        )
    assert build(asked[0], Target("cuda", "sm_90", supervised=True)).image.kernels


@pytest.mark.parametrize(
    "body", ['asm("tcgen05.fence::before_thread_sync;");', "\n#if __CUDA_ARCH__ >= 1000\nout[0] = 1;\n#endif\n"]
)
def test_code_for_another_gpu_is_inconclusive(device, body):
    source = TWICE.replace("out[i] = 2 * x[i];", body)
    other = "sm_120a" if device.target.arch == "sm_100" else "sm_100a"
    with pytest.raises(UnsupportedError, match=f"written for {other}"):
        stand_in(device)("other", DECLARATION, source, functions=["run"], extra_cuda_cflags=["-arch", other])


@pytest.mark.parametrize(
    "arguments",
    [{"is_python_module": False}, {"extra_ldflags": ["-lown"]}, {"cuda_sources": "#include <cutlass/cutlass.h>"}],
    ids=lambda arguments: next(iter(arguments)),
)
def test_what_only_the_real_build_can_do_is_inconclusive_on_the_emulator(emulator, arguments):
    with pytest.raises(UnsupportedError):
        stand_in(emulator)("real", DECLARATION, functions=["run"], **arguments)


def test_the_first_build_that_cannot_be_done_is_the_one_that_is_named(emulator):
    load_inline = stand_in(emulator)
    for arguments in ({"cuda_sources": "#include <cutlass/cutlass.h>"}, {"extra_ldflags": ["-lown"]}):
        with pytest.raises(UnsupportedError):
            load_inline("real", DECLARATION, functions=["run"], **arguments)
    assert "CUTLASS" in str(load_inline.gap)


@pytest.fixture
def real(tmp_path):
    """Compiling for a GPU needs none, so what runs only on the host can be tried anywhere."""
    with undone_afterwards():
        load_inline = stand_in(types.SimpleNamespace(target=H100), tmp_path)
        load_inline.install()
        yield load_inline


@needs_nvcc
def test_a_library_that_is_no_python_module_goes_to_the_real_build_under_its_own_name(real, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", "/opt/theirs/cuda")
    source = '#define TEXT(x) #x\n#define NAME(x) TEXT(x)\nextern "C" const char* name() { return NAME(TORCH_EXTENSION_NAME); }'
    path = real("plain", source, is_python_module=False, no_implicit_headers=True)
    assert path.endswith("/plain.so")
    with pytest.raises(BuildError, match=r"main\.cpp:1: .*'j' was not declared"):
        real("wrong", "int i = j;", is_python_module=False, no_implicit_headers=True)
    with pytest.raises(UnsupportedError, match=r"theirs\.h"):
        real("lacking", "#include <theirs.h>", is_python_module=False, no_implicit_headers=True)


@needs_nvcc
@pytest.mark.skipif(not importlib.util.find_spec("tvm_ffi"), reason="apache-tvm-ffi is not installed")
def test_tvm_ffi_builds_in_the_scratch_folder(real, device, tmp_path):
    import tvm_ffi.cpp

    cutlass = "#include <cutlass/cutlass.h>\n" * bool(toolchain.cutlass_include_folders())
    source = f"""#include <tvm/ffi/container/tensor.h>\n#include <tvm/ffi/function.h>\n{cutlass}{TWICE.partition("torch::")[0]}
    void run(tvm::ffi::TensorView x, tvm::ffi::TensorView out) {{ twice<<<1, 64>>>((float*)x.data_ptr(), (float*)out.data_ptr()); }}
    TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, run);
    TVM_FFI_DLL_EXPORT_TYPED_FUNC(three, [] {{ return 3; }});"""
    with tvm_ffi_builds_through(real.build_for_tvm_ffi):
        module = tvm_ffi.cpp.load("bound", cuda_files=list(map(str, write(tmp_path, {"kernel.cu": source}))))
    assert module.three() == 3
    assert list(tmp_path.glob("tvm_ffi/*/bound.so"))
    assert "twice" in real.loaded[0].extension.cuda
    if device.target.kind == "cuda" and device.target.arch == "sm_90":
        module.run(X.cuda(), out := torch.empty(64, device="cuda"))
        assert torch.equal(out.cpu(), 2 * X)


SPELLINGS = {
    "-DA=1": ["-DA=1", "-D A=1", "--define-macro A=1", "--define-macro=A=1", "-Xcompiler -DA=1"],
    "-I/x": ["-I/x", "-I /x", "-isystem /x", "--include-path=/x"],
    "-std=c++20": ["-std=c++20", "--std c++20", "-std=gnu++2a", "-Xcompiler=-std=c++20"],
    "-arch=sm_90a": ["-arch=sm_90a", "-arch sm_90a", "--gpu-architecture=sm_90a"],
    "-Xptxas=-O1": ["-Xptxas -O1", "--ptxas-options=-O1"],
    "-O3": ["-O3"],
}


@given(st.lists(st.sampled_from([(plain, each) for plain, spellings in SPELLINGS.items() for each in spellings])))
def test_flags_mean_the_same_however_they_are_spelled(pairs):
    words = " ".join(spelled for _, spelled in pairs).split()
    assert flags.normalised(words) == tuple(plain for plain, _ in pairs) == flags.normalised(flags.normalised(words))
    assert flags.normalised(flags.without("-I", words)[0]) == tuple(plain for plain, _ in pairs if plain != "-I/x")


@given(
    st.recursive(
        st.sampled_from(["a;", '"("', "/*}*/", "')'"]),
        lambda inner: st.tuples(st.sampled_from(["()", "[]", "{}"]), inner, inner).map(
            lambda t: f"{t[0][0]}{t[1]}\n{t[2]}{t[0][1]}"
        ),
    )
)
def test_brackets_that_match_are_never_blamed_and_one_more_always_is(source):
    assert syntax.unmatched_bracket(source.encode()) is None
    assert syntax.unmatched_bracket(f"{{\n{source}".encode()) == ("{", 1)


@pytest.mark.parametrize(
    ("driver", "torch_cuda", "refusal"),
    [
        (12080, "12.8", None),
        (13000, "12.8", None),
        (13000, "13.0", None),
        (12080, "13.0", "580 or later, or a torch for CUDA 12.8"),
        (12040, "12.8", "570 or later"),
        (13000, "12.6", "not built for CUDA 12.8"),
        (13000, None, "not built for CUDA 12.8"),
    ],
)
def test_a_driver_and_a_torch_must_fit_each_other(driver, torch_cuda, refusal):
    if refusal is None:
        return require_versions(driver, torch_cuda)
    with pytest.raises(UnsupportedError, match=refusal):
        return require_versions(driver, torch_cuda)
