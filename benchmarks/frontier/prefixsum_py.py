"""Each block scans a tile. The tiles' totals are scanned in the same way, and added back."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define THREADS 256
#define EACH 4
#define TILE (THREADS * EACH)

__global__ void scan_tiles(const float* x, float* out, float* totals, long count) {
    __shared__ float warps[THREADS / 32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const long first = (long)blockIdx.x * TILE + threadIdx.x * EACH;
    float own[EACH], sum = 0.0f;
    for (int i = 0; i < EACH; ++i) {
        sum += first + i < count ? x[first + i] : 0.0f;
        own[i] = sum;
    }
    for (int offset = 1; offset < 32; offset <<= 1) {
        const float below = __shfl_up_sync(0xffffffff, sum, offset);
        if (lane >= offset) sum += below;
    }
    if (lane == 31) warps[warp] = sum;
    __syncthreads();
    float before = __shfl_up_sync(0xffffffff, sum, 1);
    if (lane == 0) before = 0.0f;
    for (int i = 0; i < warp; ++i) before += warps[i];
    for (int i = 0; i < EACH; ++i) {
        if (first + i < count) out[first + i] = before + own[i];
    }
    if (threadIdx.x == THREADS - 1) totals[blockIdx.x] = before + own[EACH - 1];
}

__global__ void add_earlier_tiles(float* out, const float* scanned, long count) {
    const long i = TILE + (long)blockIdx.x * THREADS + threadIdx.x;
    if (i < count) out[i] += scanned[i / TILE - 1];
}

torch::Tensor scan(torch::Tensor x) {
    const long count = x.numel(), tiles = (count + TILE - 1) / TILE;
    auto out = torch::empty_like(x), totals = torch::empty({tiles}, x.options());
    scan_tiles<<<tiles, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), totals.data_ptr<float>(), count);
    if (tiles > 1) {
        auto scanned = scan(totals);
        add_earlier_tiles<<<(tiles - 1) * EACH, THREADS>>>(out.data_ptr<float>(), scanned.data_ptr<float>(), count);
    }
    return out;
}
"""

extension = load_inline(
    name="scan",
    cpp_sources="torch::Tensor scan(torch::Tensor x);",
    cuda_sources=source,
    functions=["scan"],
)


def custom_kernel(data):
    return extension.scan(data[0])
