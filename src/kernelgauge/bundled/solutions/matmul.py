"""Tiles in shared memory, one output for each thread."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define TILE 16

__global__ void matmul_kernel(const float* a, const float* b, float* c, int m, int k, int n) {
    __shared__ float tile_a[TILE][TILE];
    __shared__ float tile_b[TILE][TILE];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const long row = blockIdx.y * TILE + ty;
    const long column = blockIdx.x * TILE + tx;

    float sum = 0.0f;
    for (int tile = 0; tile < (k + TILE - 1) / TILE; ++tile) {
        const long first = tile * TILE;
        tile_a[ty][tx] = row < m && first + tx < k ? a[row * k + first + tx] : 0.0f;
        tile_b[ty][tx] = first + ty < k && column < n ? b[(first + ty) * n + column] : 0.0f;
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum += tile_a[ty][i] * tile_b[i][tx];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

torch::Tensor tiled_matmul(torch::Tensor a, torch::Tensor b) {
    a = a.contiguous();
    b = b.contiguous();
    const int m = a.size(0), k = a.size(1), n = b.size(1);
    auto c = torch::empty({m, n}, a.options());
    const dim3 block(TILE, TILE);
    const dim3 grid((n + TILE - 1) / TILE, (m + TILE - 1) / TILE);
    matmul_kernel<<<grid, block>>>(a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), m, k, n);
    return c;
}
"""

extension = load_inline(
    name="matmul",
    cpp_sources="torch::Tensor tiled_matmul(torch::Tensor a, torch::Tensor b);",
    cuda_sources=source,
    functions=["tiled_matmul"],
)


class ModelNew(nn.Module):
    def forward(self, a, b):
        return extension.tiled_matmul(a, b)
