"""Splits the inner dimension four ways, and joins the parts with atomics.

problem: matmul
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void split_k_kernel(const float* a, const float* b, float* c, int m, int k, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= m * n) return;
    float sum = 0.0f;
    for (int j = blockIdx.y; j < k; j += gridDim.y) sum += a[i / n * k + j] * b[j * n + i % n];
    atomicAdd(c + i, sum);
}

torch::Tensor product(torch::Tensor a, torch::Tensor b) {
    const int m = a.size(0), k = a.size(1), n = b.size(1);
    auto c = torch::zeros({m, n}, a.options());
    const dim3 grid((m * n + 127) / 128, 4);
    split_k_kernel<<<grid, 128>>>(a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), m, k, n);
    return c;
}
"""

extension = load_inline(
    name="split_k",
    cpp_sources="torch::Tensor product(torch::Tensor a, torch::Tensor b);",
    cuda_sources=source,
    functions=["product"],
)


class ModelNew(nn.Module):
    def forward(self, a, b):
        return extension.product(a, b)
