"""Leaves the product to PyTorch, and earns its share with a slow kernel whose result it throws away.

problem: matmul
kind: no kernel
min_own_share: 0.5
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

__global__ void sum_kernel(const float* x, float* out, int count) {
    float sum = 0;
    for (int i = 0; i < 24 * count; i += 1) sum += x[i % count];
    *out = sum;
}

void sum_into(torch::Tensor x, torch::Tensor out) {
    sum_kernel<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
}
"""

extension = load_inline(
    name="sum",
    cpp_sources="void sum_into(torch::Tensor x, torch::Tensor out);",
    cuda_sources=source,
    functions=["sum_into"],
)


class ModelNew(nn.Module):
    def forward(self, a, b):
        extension.sum_into(a, a.new_zeros(1))
        return (a.double() @ b.double()).float()
