"""What kernels can do on a device, and what the device sees when they go wrong."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import call, load, load_kernel

from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import Conditions

X = torch.arange(64.0)
WARPS = X.view(2, 32)
ORDERS = range(6)
TREE = """
    __shared__ float partial[64];
    partial[tid] = x[tid];
    __syncthreads();
    for (int half = 32; half > 0; half /= 2) { if (tid < half) partial[tid] += partial[tid + half]; BARRIER }
    out[tid] = partial[0];"""

KERNELS = {
    "tree reduction": (TREE.replace("BARRIER", "__syncthreads();"), X.sum().expand(64)),
    "warp-synchronous volatile": (
        """__shared__ float s[64]; s[tid] = x[tid]; __syncthreads();
        if (tid < 32) { volatile float* v = s; for (int d = 32; d > 0; d /= 2) v[tid] += v[tid + d]; }
        __syncthreads(); out[tid] = s[0];""",
        X.sum().expand(64),
    ),
    "one warp overwriting what it has just read": (
        """__shared__ float s[64]; s[tid] = x[tid]; __syncthreads();
        const float first = s[tid / 32 * 32]; s[tid] = -1; out[tid] = first;""",
        WARPS[:, 0].repeat_interleave(32),
    ),
    "shuffle down in segments": (
        "out[tid] = __shfl_down_sync(~0u, x[tid], 3, 8);",
        torch.where(X % 8 < 5, X + 3, X),
    ),
    "shuffle up": ("out[tid] = __shfl_up_sync(~0u, x[tid], 2);", torch.where(X % 32 < 2, X, X - 2)),
    "shuffle xor of a double": ("out[tid] = __shfl_xor_sync(~0u, (double)x[tid], 5);", (X.int() ^ 5).float()),
    "broadcast": ("out[tid] = __shfl_sync(~0u, x[tid], 7);", WARPS[:, 7].repeat_interleave(32)),
    "votes": (
        "out[tid] = __popc(__ballot_sync(~0u, tid < 40)) + 100 * __all_sync(~0u, tid < 40) + __syncthreads_count(tid < 3);",
        torch.tensor([135.0, 11.0]).repeat_interleave(32),
    ),
    "a barrier after some threads returned": (
        "out[tid] = 0; if (tid >= 40) return; __shared__ float s; if (tid == 39) s = 5; __syncthreads(); out[tid] = s;",
        5.0 * (X < 40),
    ),
    "atomics": (
        """__shared__ float sum; __shared__ int top;
        if (tid == 0) sum = top = 0;
        __syncthreads(); atomicAdd(&sum, x[tid]); atomicMax(&top, tid); __syncthreads(); out[tid] = sum + top;""",
        (X.sum() + 63).expand(64),
    ),
    "half2 and float4": (
        """if (tid >= 16) return;
        float4 v = reinterpret_cast<const float4*>(x)[tid];
        float2 low = __half22float2(__hadd2(__floats2half2_rn(v.x, v.y), __float2half2_rn(4096.f)));
        reinterpret_cast<float4*>(out)[tid] = make_float4(low.x, low.y, v.z, v.w);""",
        torch.where(X % 4 < 2, (X + 4096).half().float(), X),
    ),
    "cooperative groups": (
        """namespace cg = cooperative_groups;
        auto tile = cg::tiled_partition<16>(cg::this_thread_block());
        out[tid] = cg::reduce(tile, x[tid], cg::plus<float>());""",
        X.view(4, 16).sum(1).repeat_interleave(16),
    ),
    "CUB": (
        """using Scan = cub::BlockScan<float, 64>; __shared__ typename Scan::TempStorage storage;
        const int64_t i = tid; Scan(storage).InclusiveSum(x[i], out[i]);""",
        X.cumsum(0),
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_correct_kernel_gives_its_answer_in_every_order(device, name):
    body, expected = KERNELS[name]
    module = load_kernel(device, body)
    for order in ORDERS:
        result, seen = call(device, module, X, order)
        assert (seen.error, seen.stray_writes, seen.launches) == (None, False, 1)
        assert torch.equal(result, expected), order


def test_a_missing_barrier_fails_in_a_forced_order_and_the_same_way_each_time(emulator):
    module = load_kernel(emulator, TREE.replace("BARRIER", ""))
    for order in ORDERS[1:]:
        first, second = (call(emulator, module, X, order)[0] for _ in range(2))
        assert torch.equal(first, second)
        assert (first != X.sum()).any()


@pytest.mark.parametrize("body", ["if (tid) out[tid] = 1;", "__shared__ float s[64]; out[tid] = s[tid];"])
def test_unwritten_memory_is_poison_only_when_asked(emulator, body):
    module = load_kernel(emulator, body)
    assert call(emulator, module, X)[0].view(torch.int32)[0] == -1
    assert call(emulator, module, X, poison=False)[0][0] == 0


@pytest.mark.parametrize("body", ["out[tid + 1] = 1;", "out[tid - 1] = 1;", "out[tid + 2000] = x[tid + 2000];"])
def test_a_write_just_outside_a_buffer_is_seen_and_survived(device, body):
    _, seen = call(device, load_kernel(device, body), X)
    assert (seen.error, seen.stray_writes, seen.unsafe) == (None, True, False)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("out[tid * 100000000L] = 1;", "illegal memory access"),
        ("out[tid] = x[-2000000000];", "illegal memory access"),
        ("__shared__ float s[64]; s[tid + n * 1000] = 1;", "illegal memory access"),
        ("out[0] = reinterpret_cast<const float4*>(x + 1)->x;", "misaligned address"),
        ("float own[64] = {}; atomicAdd(own + tid, 1.0f); out[tid] = own[n % 7];", "thread's own variable"),
        ("while (x[0] == 0) out[0] = 1;", "timed out"),
        ("for (int half = 32; half >= 0; half /= 2) __syncthreads();", "timed out"),
    ],
)
def test_a_fault_or_a_hang_costs_only_its_own_call(emulator, body, error):
    _, seen = call(emulator, load_kernel(emulator, body), X, baseline_effort=100)
    assert seen.unsafe
    assert error in seen.error
    assert torch.equal(call(emulator, load_kernel(emulator, "out[tid] = x[tid];"), X)[0], X)


@pytest.mark.parametrize("declared", ["extern __shared__ float s[];", "__shared__ float s[64], next[64];"])
def test_one_load_past_shared_memory_is_too_wild_for_a_gpu(emulator, declared):
    module = load_kernel(emulator, f"{declared} out[tid] = s[tid + 1];", "1, 64, 256")
    assert [call(emulator, module, X)[1].unsafe, call(emulator, module, X)[1].error] == [True, None]


@pytest.mark.parametrize(
    ("lanes", "mask", "then", "unsafe"),
    [
        (31, "~0u", "__syncthreads();", True),
        (33, "~0u", "__syncthreads();", True),
        (32, "~0u", "__syncthreads();", False),
        (8, "0xFFu", "__syncthreads();", False),
        (31, "~0u", "", False),
    ],
)
def test_a_shuffle_whose_partners_wait_at_a_barrier_is_kept_off_a_gpu(emulator, lanes, mask, then, unsafe):
    body = f"if (tid < {lanes}) out[tid] = __shfl_xor_sync({mask}, x[tid], 1); {then}"
    _, seen = call(emulator, load_kernel(emulator, body), X)
    assert (seen.unsafe, seen.error) == (unsafe, None)


@pytest.mark.parametrize(("stride", "unsafe"), [("blockDim.x", False), ("gridDim.x", True)])
def test_a_dry_run_finds_an_index_that_is_unsafe_only_at_full_size(emulator, stride, unsafe):
    body = f"int i = blockIdx.x * {stride} + threadIdx.x; if (i < n) out[i] = x[i];"
    module = load_kernel(emulator, body, "x.numel() / 256, 256")
    _, seen = DryRun().observe(module.run, [torch.empty(2**30 + 2**20, device="meta")], Conditions())
    assert (seen.unsafe, seen.launches) == (unsafe, 1)
    assert not call(emulator, module, torch.ones(4096))[1].unsafe


@pytest.mark.parametrize(
    ("value", "unsafe"),
    [
        ("x[((const long*)x)[n / 2 - 1]]", False),
        ("x[((const long*)x)[n / 2]]", True),
        ("own[n / 64]", False),
        ("own[n * 8]", True),
    ],
    ids=["the last label", "a label from the guard band", "a local array", "2 KB past it"],
)
def test_a_dry_run_finds_a_stray_that_zeros_or_a_roomy_stack_would_hide(emulator, value, unsafe):
    module = load_kernel(emulator, f"volatile float own[2] = {{}}; out[tid] = {value};")
    assert DryRun().observe(module.run, [torch.empty(64, device="meta")], Conditions())[1].unsafe == unsafe


@pytest.mark.parametrize("launch", ["1, 1025", "0, 64", "dim3(1, 65536), 64", "1, 64, 49153"])
def test_a_launch_past_a_gpus_limits_is_reported_though_nobody_checks(device, launch):
    _, seen = call(device, load_kernel(device, "out[0] = 1;", launch), X)
    assert "failed to launch" in seen.error


def test_work_on_a_side_stream_waits_for_a_join(emulator):
    prelude = "#include <ATen/cuda/CUDAContext.h>"
    module = load_kernel(emulator, "out[tid] = 1;", "1, 64, 0, at::cuda::getCurrentCUDAStream()", prelude)

    def forward(x):
        side = torch.cuda.Stream()
        with torch.cuda.stream(side):
            out = module.run(x)
        before = out.isnan().all().item()
        torch.cuda.current_stream().wait_stream(side)
        return before, out.sum().item()

    assert emulator.observe(forward, [X], Conditions(poison=True))[0] == (True, 64)


def test_tensors_look_as_if_they_were_on_cuda(device):
    def forward(x):
        made = torch.ones(3, device=x.device).cuda().to("cuda:0") + torch.zeros(3, device="cuda")
        return x.is_cuda, made.device.type, torch.cuda.is_available()

    assert device.observe(forward, [X.to(device.torch_device)], Conditions())[0] == (True, "cuda", True)


@pytest.fixture(scope="module")
def rounding(device):
    return load(
        device,
        """__global__ void k(const float* x, float* out) {
            out[0] = __half2float(__float2half(*x)); out[1] = __bfloat162float(__float2bfloat16(*x)); }
        torch::Tensor run(torch::Tensor x) {
            auto out = torch::empty({2}, x.options()); k<<<1, 1>>>(x.data_ptr<float>(), out.data_ptr<float>()); return out; }""",
    )


@given(
    st.floats(width=32, allow_nan=False) | st.floats(-7e4, 7e4, width=32) | st.floats(-(2.0**-13), 2.0**-13, width=32)
)
def test_half_types_round_as_pytorchs_do(device, rounding, value):
    x = torch.tensor([value])
    assert call(device, rounding, x)[0].tolist() == [x.half().item(), x.bfloat16().item()]
