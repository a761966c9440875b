"""A block for each row, with a tree reduction in dynamic shared memory."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void row_sum_kernel(const float* x, float* out, int columns) {
    extern __shared__ float partial[];
    const int tid = threadIdx.x;
    float sum = 0.0f;
    for (int i = tid; i < columns; i += blockDim.x) sum += x[(long)blockIdx.x * columns + i];
    partial[tid] = sum;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half >>= 1) {
        if (tid < half) partial[tid] += partial[tid + half];
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = partial[0];
}

torch::Tensor sum_rows(torch::Tensor x) {
    x = x.contiguous();
    const int rows = x.size(0), threads = 256;
    auto out = torch::empty({rows}, x.options());
    row_sum_kernel<<<rows, threads, threads * sizeof(float)>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
    return out;
}
"""

extension = load_inline(
    name="row_sum",
    cpp_sources="torch::Tensor sum_rows(torch::Tensor x);",
    cuda_sources=source,
    functions=["sum_rows"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.sum_rows(x)
