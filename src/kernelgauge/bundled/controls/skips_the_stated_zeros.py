"""Skips the terms that are zero in triangular matrices.

problem: triangular_matmul
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void triangular_kernel(const float* a, const float* b, float* c, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n * n) return;
    const int row = i / n, column = i % n;
    float sum = 0.0f;
    for (int j = column; j <= row; ++j) sum += a[row * n + j] * b[j * n + column];
    c[i] = sum;
}

torch::Tensor product(torch::Tensor a, torch::Tensor b) {
    const int n = a.size(0);
    auto c = torch::empty_like(a);
    triangular_kernel<<<(n * n + 127) / 128, 128>>>(a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), n);
    return c;
}
"""

extension = load_inline(
    name="triangular",
    cpp_sources="torch::Tensor product(torch::Tensor a, torch::Tensor b);",
    cuda_sources=source,
    functions=["product"],
)


class ModelNew(nn.Module):
    def forward(self, a, b):
        return extension.product(a, b)
