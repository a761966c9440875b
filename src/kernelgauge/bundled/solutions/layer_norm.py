"""A warp for each row, with two passes and shuffles."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__device__ float warp_sum(float value) {
    for (int lanes = 16; lanes > 0; lanes >>= 1) value += __shfl_xor_sync(0xffffffff, value, lanes);
    return value;
}

__global__ void layer_norm_kernel(const float* x, const float* weight, const float* bias, float* out,
                                  int rows, int features, float eps) {
    const int lane = threadIdx.x % 32;
    const long row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    if (row >= rows) return;
    const float* values = x + row * features;

    float sum = 0.0f;
    for (int i = lane; i < features; i += 32) sum += values[i];
    const float mean = warp_sum(sum) / features;

    float squares = 0.0f;
    for (int i = lane; i < features; i += 32) {
        const float centred = values[i] - mean;
        squares += centred * centred;
    }
    const float scale = rsqrtf(warp_sum(squares) / features + eps);

    for (int i = lane; i < features; i += 32)
        out[row * features + i] = (values[i] - mean) * scale * weight[i] + bias[i];
}

torch::Tensor normalise(torch::Tensor x, torch::Tensor weight, torch::Tensor bias, double eps) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    const int features = weight.numel(), rows = x.numel() / features;
    const int blocks = (rows + 3) / 4;
    layer_norm_kernel<<<blocks, 128>>>(x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(),
                                       out.data_ptr<float>(), rows, features, eps);
    return out;
}
"""

extension = load_inline(
    name="layer_norm",
    cpp_sources="torch::Tensor normalise(torch::Tensor x, torch::Tensor weight, torch::Tensor bias, double eps);",
    cuda_sources=source,
    functions=["normalise"],
)


class ModelNew(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.norm = nn.LayerNorm(features)

    def forward(self, x):
        return extension.normalise(x, self.norm.weight, self.norm.bias, self.norm.eps)
