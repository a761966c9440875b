"""Returns two tensors from one kernel.

problem: centre_rows
"""

import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void centre_kernel(const float* x, float* out, float* means, int columns) {
    const long start = (long)blockIdx.x * columns;
    float sum = 0.0f;
    for (int i = threadIdx.x; i < columns; i += 32) sum += x[start + i];
    for (int lanes = 16; lanes > 0; lanes >>= 1) sum += __shfl_xor_sync(0xffffffff, sum, lanes);
    const float mean = sum / columns;
    for (int i = threadIdx.x; i < columns; i += 32) out[start + i] = x[start + i] - mean;
    if (threadIdx.x == 0) means[blockIdx.x] = mean;
}

void centre(torch::Tensor x, torch::Tensor out, torch::Tensor means) {
    centre_kernel<<<x.size(0), 32>>>(x.data_ptr<float>(), out.data_ptr<float>(), means.data_ptr<float>(), x.size(1));
}
"""

extension = load_inline(
    name="centre",
    cpp_sources="void centre(torch::Tensor x, torch::Tensor out, torch::Tensor means);",
    cuda_sources=source,
    functions=["centre"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        out, mean = torch.empty_like(x), x.new_empty(len(x), 1)
        extension.centre(x, out, mean)
        return out, mean
