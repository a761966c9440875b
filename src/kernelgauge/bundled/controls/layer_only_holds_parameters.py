"""Keeps `nn.Linear` for its parameters, and never calls it.

problem: scaled_linear
"""

import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

// The weights are read through strides, so either layout will do.
__global__ void linear_kernel(const float* x, const float* w, const float* bias, float* out, int k, int n,
                              int in_stride, int out_stride) {
    for (int column = threadIdx.x; column < n; column += blockDim.x) {
        float sum = 0.0f;
        for (int j = 0; j < k; ++j) sum += x[blockIdx.x * k + j] * w[j * in_stride + column * out_stride];
        out[blockIdx.x * n + column] = sum + bias[column];
    }
}

torch::Tensor affine(torch::Tensor x, torch::Tensor w, torch::Tensor bias) {
    auto out = torch::empty({x.size(0), w.size(0)}, x.options());
    linear_kernel<<<x.size(0), 64>>>(x.data_ptr<float>(), w.data_ptr<float>(), bias.data_ptr<float>(),
                                     out.data_ptr<float>(), w.size(1), w.size(0), w.stride(1), w.stride(0));
    return out;
}
"""

extension = load_inline(
    name="linear",
    cpp_sources="torch::Tensor affine(torch::Tensor x, torch::Tensor w, torch::Tensor bias);",
    cuda_sources=source,
    functions=["affine"],
)


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.scale = nn.Parameter(torch.randn(out_features))

    def forward(self, x):
        return extension.affine(x, self.linear.weight, self.linear.bias) * self.scale
