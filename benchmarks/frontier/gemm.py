"""Tiles of 64 by 64 in two buffers, loaded 16 bytes at a time. Each thread holds four by four results."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define TILE 64
#define DEPTH 16

__global__ void gemm_kernel(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ __align__(16) float left[2][TILE][DEPTH], right[2][DEPTH][TILE];
    const int top = blockIdx.y * TILE, side = blockIdx.x * TILE;
    const int left_row = threadIdx.x / 4, left_column = threadIdx.x % 4 * 4;
    const int down = threadIdx.x / 16, across = threadIdx.x % 16 * 4;
    float sums[4][4] = {};
    for (int start = 0; start < k; start += DEPTH) {
        const int buffer = start / DEPTH % 2;
        float4 from_a = make_float4(0.0f, 0.0f, 0.0f, 0.0f), from_b = from_a;
        if (top + left_row < m && start + left_column < k)
            from_a = *reinterpret_cast<const float4*>(a + (top + left_row) * k + start + left_column);
        if (start + down < k && side + across < n)
            from_b = *reinterpret_cast<const float4*>(b + (start + down) * n + side + across);
        *reinterpret_cast<float4*>(&left[buffer][left_row][left_column]) = from_a;
        *reinterpret_cast<float4*>(&right[buffer][down][across]) = from_b;
        __syncthreads();
        for (int step = 0; step < DEPTH; ++step)
            for (int i = 0; i < 4; ++i)
                for (int j = 0; j < 4; ++j)
                    sums[i][j] += left[buffer][down * 4 + i][step] * right[buffer][step][across + j];
    }
    for (int i = 0; i < 4; ++i) {
        const int row = top + down * 4 + i;
        if (row < m && side + across < n)
            *reinterpret_cast<float4*>(c + row * n + side + across) =
                make_float4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
    }
}

torch::Tensor gemm(torch::Tensor a, torch::Tensor b) {
    const int m = a.size(0), n = b.size(1), k = a.size(1);
    TORCH_CHECK(n % 4 == 0 && k % 4 == 0, "rows must be multiples of 16 bytes");
    auto c = torch::empty({m, n}, a.options());
    const dim3 blocks((n + TILE - 1) / TILE, (m + TILE - 1) / TILE);
    gemm_kernel<<<blocks, 256>>>(a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), m, n, k);
    return c;
}
"""

extension = load_inline(
    name="gemm",
    cpp_sources="torch::Tensor gemm(torch::Tensor a, torch::Tensor b);",
    cuda_sources=source,
    functions=["gemm"],
)


def run(a, b):
    return extension.gemm(a, b)
