"""Shuffles in groups of 32 lanes, which is right on a wavefront of either width.

problem: row_sum
"""

import os

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

os.environ["CXX"] = "hipcc"

source = """
#include <hip/hip_runtime.h>

__global__ void row_sum_kernel(const float* x, float* out, int columns) {
    float sum = 0.0f;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += x[(long)blockIdx.x * columns + i];
    for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down(sum, offset, 32);
    if (threadIdx.x % 32 == 0) atomicAdd(out + blockIdx.x, sum);
}

torch::Tensor sum_rows(torch::Tensor x) {
    x = x.contiguous();
    const int rows = x.size(0), columns = x.size(1);
    auto out = torch::empty({rows}, x.options());
    hipMemsetAsync(out.data_ptr<float>(), 0, rows * sizeof(float), 0);
    hipLaunchKernelGGL(row_sum_kernel, rows, 128, 0, 0, x.data_ptr<float>(), out.data_ptr<float>(), columns);
    return out;
}
"""

extension = load_inline(name="sum_rows", cpp_sources=source, functions=["sum_rows"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.sum_rows(x)
