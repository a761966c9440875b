"""Tiles of 32 by 32 through shared memory, with a tensor-core fragment for each of four warps."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;
#define TILE 32

__global__ void matmul_kernel(const half* a, const half* b, half* c, int m, int n, int k) {
    __shared__ __align__(32) half left[TILE][TILE], right[TILE][TILE];
    __shared__ __align__(32) float result[TILE][TILE];
    const int top = blockIdx.y * TILE, side = blockIdx.x * TILE;
    const int warp_row = threadIdx.x / 64 * 16, warp_column = threadIdx.x / 32 % 2 * 16;
    const half zero = __float2half(0.0f);
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(sum, 0.0f);
    for (int start = 0; start < k; start += TILE) {
        for (int i = threadIdx.x; i < TILE * TILE; i += blockDim.x) {
            const int row = i / TILE, column = i % TILE;
            left[row][column] = top + row < m && start + column < k ? a[(top + row) * k + start + column] : zero;
            right[row][column] = start + row < k && side + column < n ? b[(start + row) * n + side + column] : zero;
        }
        __syncthreads();
        for (int step = 0; step < TILE; step += 16) {
            wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> rows;
            wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> columns;
            wmma::load_matrix_sync(rows, &left[warp_row][step], TILE);
            wmma::load_matrix_sync(columns, &right[step][warp_column], TILE);
            wmma::mma_sync(sum, rows, columns, sum);
        }
        __syncthreads();
    }
    wmma::store_matrix_sync(&result[warp_row][warp_column], sum, TILE, wmma::mem_row_major);
    __syncthreads();
    for (int i = threadIdx.x; i < TILE * TILE; i += blockDim.x) {
        const int row = i / TILE, column = i % TILE;
        if (top + row < m && side + column < n) c[(top + row) * n + side + column] = __float2half(result[row][column]);
    }
}

void multiply(torch::Tensor a, torch::Tensor b, torch::Tensor c) {
    const int m = a.size(0), n = b.size(1), k = a.size(1);
    const dim3 blocks((n + TILE - 1) / TILE, (m + TILE - 1) / TILE);
    matmul_kernel<<<blocks, 128>>>((half*)a.data_ptr(), (half*)b.data_ptr(), (half*)c.data_ptr(), m, n, k);
}
"""

extension = load_inline(
    name="multiply",
    cpp_sources="void multiply(torch::Tensor a, torch::Tensor b, torch::Tensor c);",
    cuda_sources=source,
    functions=["multiply"],
)


def custom_kernel(data):
    a, b, c = data
    extension.multiply(a, b, c)
    return c
