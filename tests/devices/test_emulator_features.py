"""Tensor cores, asynchronous copies, shuffles and lost updates: a right kernel passes, and a faulty one fails."""

import pytest
import torch
from support import call, load_kernel

X = torch.arange(64.0)
FORCED_ORDERS = range(1, 5)
TILES = torch.randn(3, 512, generator=torch.Generator().manual_seed(0))
WMMA = "#include <mma.h>\nusing namespace nvcuda::wmma;\nusing Sum = fragment<accumulator, 16, 16, 16, float>;"


def faulty(emulator, body, *arguments):
    """One build serves a kernel and its faults: `fault` is the last element of the input."""
    module = load_kernel(emulator, f"const int fault = x[n - 1];\n{body}", *arguments)
    return lambda x, fault, **options: call(emulator, module, torch.cat([x, torch.tensor([fault])]), **options)


@pytest.mark.parametrize(
    ("operand", "stored", "total", "shape", "layouts"),
    [
        ("half", torch.float16, "float", (16, 16, 16), ("row", "col", "row")),
        ("half", torch.float16, "half", (32, 8, 16), ("col", "row", "col")),
        ("__nv_bfloat16", torch.bfloat16, "float", (8, 32, 16), ("row", "row", "col")),
        ("precision::tf32", torch.float32, "float", (16, 16, 8), ("col", "col", "row")),
    ],
)
def test_a_tensor_core_multiplies_tiles_of_every_type_and_layout(device, operand, stored, total, shape, layouts):
    m, n, k = shape
    sizes = [(m, k), (k, n), (m, n)]
    ldm = [size[layout == "row"] for size, layout in zip(sizes, layouts, strict=True)]
    element = "float" if stored == torch.float32 else operand
    convert = {"float": "", "half": "__float2half", "__nv_bfloat16": "__float2bfloat16"}
    body = f"""
        __shared__ __align__(32) {element} operands[1024];
        __shared__ __align__(32) {total} sums[256];
        for (int i = tid; i < 1024; i += 32) operands[i] = {convert[element]}(x[i]);
        for (int i = tid; i < 256; i += 32) sums[i] = {convert[total]}(x[1024 + i]);
        __syncwarp();
        fragment<matrix_a, {m}, {n}, {k}, {operand}, {layouts[0]}_major> a;
        fragment<matrix_b, {m}, {n}, {k}, {operand}, {layouts[1]}_major> b;
        fragment<accumulator, {m}, {n}, {k}, {total}> c;
        load_matrix_sync(a, operands, {ldm[0]});
        load_matrix_sync(b, operands + 512, {ldm[1]});
        load_matrix_sync(c, sums, {ldm[2]}, mem_{layouts[2]}_major);
        mma_sync(c, a, b, c);
        store_matrix_sync(sums, c, {ldm[2]}, mem_{layouts[2]}_major);
        __syncwarp();
        for (int i = tid; i < 256; i += 32) out[i] = {"__half2float" * (total == "half")}(sums[i]);"""
    result, seen = call(device, load_kernel(device, body, "1, 32", WMMA), TILES.flatten(), order=3)

    def matrix(values, which):
        (rows, columns), flat = sizes[which], values[: sizes[which][0] * sizes[which][1]].double()
        return flat.view(rows, columns) if layouts[which] == "row" else flat.view(columns, rows).T

    cut = (TILES.view(torch.int32) & -(2**13)).view(torch.float32) if stored == torch.float32 else TILES.to(stored)
    expected = matrix(cut[0], 0) @ matrix(cut[1], 1) + matrix(TILES[2], 2)
    assert seen.error is None
    assert (matrix(result, 2) - expected).abs().max() < (2e-2 if total == "half" else 1e-5)


def test_a_tensor_core_refuses_what_a_gpu_leaves_undefined(emulator):
    run = faulty(
        emulator,
        """fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> a;
        fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> b;
        fragment<accumulator, 16, 16, 8, float> c;
        if (fault != 1) fill_fragment(c, 0.0f);
        load_matrix_sync(a, x + (fault == 2) + (fault == 3) * 8 * tid, 8 + (fault == 4));
        load_matrix_sync(b, x, 16);
        for (int i = 0; i < a.num_elements; ++i) a.x[i] = __float_to_tf32(a.x[i]);
        if (fault != 5 || tid != 7) mma_sync(c, a, b, c);
        if (fault == 6 && tid == 31) return;
        store_matrix_sync(out, c, 16, mem_row_major);""",
        "1, 32",
        WMMA,
    )
    x = torch.full([512], 1 + 3 * 2.0**-12)  # rounds up to the next TF32 number, and is cut down to 1
    assert run(x, 0)[0][:256].unique().tolist() == [8 * (1 + 2.0**-10)]
    assert run(x, 1)[0][:256].isnan().all()
    for fault in (2, 4):
        assert "misaligned" in run(x, fault)[1].error
    for fault in (3, 5, 6):
        assert "did not all make the same wmma call" in run(x, fault)[1].error


PIPELINE = """
    __shared__ __align__(16) float stages[2][64];
    float sum = 0;
    __pipeline_memcpy_async(fault == 7 ? &sum : &stages[0][tid], x + tid, 4);
    __pipeline_commit();
    for (int step = 0; step < 4; ++step) {
        if (tid < 16) __pipeline_memcpy_async(&stages[~step & 1][4 * tid + (fault == 6)], x + 64 * step + 64 + 4 * tid, 16, 4);
        if (fault != 1) __pipeline_commit();
        if (fault != 2) __pipeline_wait_prior(1 + (fault == 3));
        __syncthreads();
        sum += stages[(step + (fault == 4)) & 1][63 - tid];
        if (fault != 5) __syncthreads();
    }
    __pipeline_wait_prior(0);
    out[tid] = sum;"""
STAGES = torch.arange(1.0, 321).view(5, 64)
STAGE_SUMS = (STAGES[0] + STAGES[1:4].sum(0) * (X % 4 < 3)).flip(0)


def test_asynchronous_copies_land_with_their_zeros(device):
    module = load_kernel(device, "const int fault = 0;" + PIPELINE, prelude="#include <cuda_pipeline.h>")
    for order in range(5):
        assert torch.equal(call(device, module, STAGES.flatten(), order)[0][:64], STAGE_SUMS)


def test_a_copy_that_is_not_waited_for_has_not_landed(emulator):
    run = faulty(emulator, PIPELINE)
    for order in FORCED_ORDERS:
        for fault in (1, 2, 3, 4):
            assert run(STAGES.flatten(), fault, order=order)[0][:64].isnan().all()
    assert run(STAGES.flatten(), 5)[0][:64].isnan().any()
    assert "misaligned" in run(STAGES.flatten(), 6)[1].error
    assert run(STAGES.flatten(), 7)[1].unsafe  # its target must be shared memory


def test_a_groups_copy_lands_when_the_group_waits(emulator):
    run = faulty(
        emulator,
        """__shared__ float s[64];
        auto block = cooperative_groups::this_thread_block();
        cooperative_groups::memcpy_async(block, s, x, sizeof(s));
        if (fault) block.sync(); else cooperative_groups::wait(block);
        out[tid] = s[63 - tid];""",
        "1, 64",
        "#include <cooperative_groups/memcpy_async.h>",
    )
    assert torch.equal(run(X, 0)[0][:64], X.flip(0))
    assert run(X, 1)[0][:64].isnan().all()


def test_a_wrong_mask_width_or_offset_spoils_a_warps_sum(emulator):
    run = faulty(
        emulator,
        """float sum = x[tid];
        const unsigned mask = fault == 1 ? 0xFFFFu : fault == 2 ? 0x7FFFFFFFu : ~0u;
        for (int offset = fault == 3 ? 8 : 16; offset > 0; offset /= 2)
            sum += __shfl_down_sync(mask, sum, offset, fault == 4 ? 16 : 32);
        out[tid] = sum;""",
    )
    assert [run(X, fault)[0][0] == X[:32].sum() for fault in range(5)] == [True, False, False, False, False]


UPDATES = """
    __shared__ float block_sum, warp_sums[2];
    float own[1] = {0};
    float* alias = own;
    *alias += 1;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    if (lane == 0) block_sum = warp_sums[warp] = 0;
    __syncthreads();
    for (int turn = 0; turn < 32; ++turn) {
        if (lane == turn) warp_sums[warp] += own[0];
        if (fault != 1) __syncwarp();
    }
    for (int turn = 0; turn < 2; ++turn) {
        if (threadIdx.x == 32 * turn) *(&block_sum) += warp_sums[warp];
        if (fault != 2 || turn) __syncthreads();
    }
    if (threadIdx.x) return;
    float* total = const_cast<float*>(x);
    int* lock = (int*)(total + 1);
    if (fault == 3) total[0] += block_sum;
    else if (fault == 4) total[0] = total[0] + block_sum;
    else {
        while (atomicCAS(lock, 0, 1)) {}
        total[0] += block_sum;
        __threadfence();
        atomicExch(lock, 0);
    }
    out[blockIdx.x] = total[0];"""


def test_a_plain_update_is_lost_unless_something_orders_it(emulator):
    run = faulty(emulator, UPDATES, "3, 64")
    for order in FORCED_ORDERS:
        assert [run(torch.zeros(3), fault, order=order)[0][:3].max() for fault in range(5)] == [192, 6, 96, 64, 64]
