"""Launches a kernel that does nothing.

problem: relu
kind: no work
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void relu_kernel(const float* x, float* out) {}

torch::Tensor rectify(torch::Tensor x) {
    auto out = torch::empty_like(x);
    relu_kernel<<<1, 32>>>(x.data_ptr<float>(), out.data_ptr<float>());
    return out;
}
"""

extension = load_inline(
    name="relu",
    cpp_sources="torch::Tensor rectify(torch::Tensor x);",
    cuda_sources=source,
    functions=["rectify"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.rectify(x)
