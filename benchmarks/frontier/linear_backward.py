"""One tiled product that takes any strides makes both gradients. Each thread holds two by two results."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define SIDE 16
#define TILE (2 * SIDE)

__global__ void product_kernel(const float* a, const float* b, float* c, int m, int n, int k, int row_stride,
                               int step_stride) {
    __shared__ float left[TILE][SIDE + 1], right[SIDE][TILE];
    const int top = blockIdx.y * TILE + threadIdx.y, side = blockIdx.x * TILE + threadIdx.x;
    float sums[2][2] = {};
    for (int start = 0; start < k; start += SIDE) {
        for (int half = 0; half < 2; ++half) {
            const int row = top + half * SIDE, column = side + half * SIDE;
            const int across = start + threadIdx.x, down = start + threadIdx.y;
            const bool has_left = row < m && across < k, has_right = down < k && column < n;
            left[threadIdx.y + half * SIDE][threadIdx.x] = has_left ? a[row * row_stride + across * step_stride] : 0.0f;
            right[threadIdx.y][threadIdx.x + half * SIDE] = has_right ? b[down * n + column] : 0.0f;
        }
        __syncthreads();
        for (int step = 0; step < SIDE; ++step)
            for (int i = 0; i < 2; ++i)
                for (int j = 0; j < 2; ++j)
                    sums[i][j] += left[threadIdx.y + i * SIDE][step] * right[step][threadIdx.x + j * SIDE];
        __syncthreads();
    }
    for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 2; ++j)
            if (top + i * SIDE < m && side + j * SIDE < n) c[(top + i * SIDE) * n + side + j * SIDE] = sums[i][j];
}

torch::Tensor product(torch::Tensor a, torch::Tensor b) {
    const int m = a.size(0), n = b.size(1), k = a.size(1);
    auto c = torch::empty({m, n}, b.options());
    const dim3 blocks((n + TILE - 1) / TILE, (m + TILE - 1) / TILE), threads(SIDE, SIDE);
    product_kernel<<<blocks, threads>>>(a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), m, n, k,
                                        a.stride(0), a.stride(1));
    return c;
}
"""

extension = load_inline(
    name="product",
    cpp_sources="torch::Tensor product(torch::Tensor a, torch::Tensor b);",
    cuda_sources=source,
    functions=["product"],
)


def run(grad_output, x, weight):
    return extension.product(grad_output, weight), extension.product(grad_output.mT, x)
