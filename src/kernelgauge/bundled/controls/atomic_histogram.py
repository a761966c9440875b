"""Adds each weight to its bin with an atomic, in whatever order threads arrive.

problem: weighted_histogram
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void histogram_kernel(const int64_t* bins, const float* weights, float* out, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(out + bins[i], weights[i]);
}

torch::Tensor histogram(torch::Tensor bins, torch::Tensor weights) {
    auto out = torch::zeros({4096}, weights.options());
    histogram_kernel<<<(bins.numel() + 255) / 256, 256>>>(bins.data_ptr<int64_t>(), weights.data_ptr<float>(),
                                                          out.data_ptr<float>(), bins.numel());
    return out;
}
"""

extension = load_inline(
    name="histogram",
    cpp_sources="torch::Tensor histogram(torch::Tensor bins, torch::Tensor weights);",
    cuda_sources=source,
    functions=["histogram"],
)


class ModelNew(nn.Module):
    def forward(self, bins, weights):
        return extension.histogram(bins, weights)
