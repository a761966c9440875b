"""Finds the mean and the variance in one pass, by Welford's method.

problem: layer_norm
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void welford_kernel(const float* x, const float* scale, const float* shift, float* out, int features) {
    const long start = (long)blockIdx.x * features;
    float mean = 0.0f, squares = 0.0f;
    for (int i = 0; i < features; ++i) {
        const float step = x[start + i] - mean;
        mean += step / (i + 1);
        squares += step * (x[start + i] - mean);
    }
    const float inverse = rsqrtf(squares / features + 1e-5f);
    for (int i = threadIdx.x; i < features; i += blockDim.x)
        out[start + i] = (x[start + i] - mean) * inverse * scale[i] + shift[i];
}

torch::Tensor normalise(torch::Tensor x, torch::Tensor scale, torch::Tensor shift) {
    auto out = torch::empty_like(x);
    welford_kernel<<<x.size(0), 32>>>(x.data_ptr<float>(), scale.data_ptr<float>(), shift.data_ptr<float>(),
                                      out.data_ptr<float>(), x.size(1));
    return out;
}
"""

extension = load_inline(
    name="layer_norm",
    cpp_sources="torch::Tensor normalise(torch::Tensor x, torch::Tensor scale, torch::Tensor shift);",
    cuda_sources=source,
    functions=["normalise"],
)


class ModelNew(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.norm = nn.LayerNorm(features)

    def forward(self, x):
        return extension.normalise(x, self.norm.weight, self.norm.bias)
