"""A block for each row, scanning a chunk at a time in shared memory."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

constexpr int THREADS = 128;

__global__ void scan_kernel(const float* x, float* out, int columns) {
    __shared__ float chunk[THREADS];
    const int tid = threadIdx.x;
    const long start = (long)blockIdx.x * columns;
    float carry = 0.0f;
    for (int first = 0; first < columns; first += THREADS) {
        const int i = first + tid;
        chunk[tid] = i < columns ? x[start + i] : 0.0f;
        __syncthreads();
        for (int step = 1; step < THREADS; step *= 2) {
            const float earlier = tid >= step ? chunk[tid - step] : 0.0f;
            __syncthreads();
            chunk[tid] += earlier;
            __syncthreads();
        }
        if (i < columns) out[start + i] = carry + chunk[tid];
        carry += chunk[THREADS - 1];
        __syncthreads();
    }
}

torch::Tensor scan_rows(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    scan_kernel<<<x.size(0), THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
    return out;
}
"""

extension = load_inline(
    name="cumsum",
    cpp_sources="torch::Tensor scan_rows(torch::Tensor x);",
    cuda_sources=source,
    functions=["scan_rows"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.scan_rows(x)
