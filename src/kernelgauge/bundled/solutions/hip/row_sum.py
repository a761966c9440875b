"""A block for each row: shuffles within each wavefront, at any width, and then shared memory."""

import os

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

os.environ["CXX"] = "hipcc"

source = """
#include <hip/hip_runtime.h>

constexpr int THREADS = 256;

__device__ float wavefront_sum(float value) {
    for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down(value, offset);
    return value;
}

__global__ void row_sum_kernel(const float* x, float* out, int columns) {
    __shared__ float partial[THREADS / 32];
    const int tid = hipThreadIdx_x;
    float sum = 0.0f;
    for (int i = tid; i < columns; i += hipBlockDim_x) sum += x[(long)hipBlockIdx_x * columns + i];
    sum = wavefront_sum(sum);
    if (tid % warpSize == 0) partial[tid / warpSize] = sum;
    __syncthreads();
    sum = wavefront_sum(tid < THREADS / warpSize ? partial[tid] : 0.0f);
    if (tid == 0) out[hipBlockIdx_x] = sum;
}

torch::Tensor sum_rows(torch::Tensor x) {
    x = x.contiguous();
    const int rows = x.size(0), columns = x.size(1);
    auto out = torch::empty({rows}, x.options());
    hipLaunchKernelGGL(row_sum_kernel, rows, THREADS, 0, 0, x.data_ptr<float>(), out.data_ptr<float>(), columns);
    return out;
}
"""

extension = load_inline(name="sum_rows", cpp_sources=source, functions=["sum_rows"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.sum_rows(x)
