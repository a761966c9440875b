// The least element of each row, by one warp.
#include <torch/extension.h>

constexpr int WARPS = 4;

// As in PyTorch, a NaN wins.
__device__ __forceinline__ float least(float a, float b) { return a < b || isnan(a) ? a : b; }

__global__ void min_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t rows, int64_t length) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += row * length;

    float best = INFINITY;
#pragma unroll 4
    for (int64_t i = lane; i < length; i += 32) best = least(best, x[i]);
    for (int offset = 16; offset > 0; offset >>= 1) best = least(best, __shfl_down_sync(0xffffffff, best, offset));
    if (lane == 0) out[row] = best;
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t rows = x.size(0), length = x.size(1);
    const int blocks = (rows + WARPS - 1) / WARPS;
    min_rows_kernel<<<blocks, WARPS * 32>>>(x.data_ptr<float>(), out.data_ptr<float>(), rows, length);
}
