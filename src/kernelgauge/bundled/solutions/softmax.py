"""A block for each row, with two tree reductions in shared memory."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

constexpr int THREADS = 128;

__global__ void softmax_kernel(const float* x, float* out, int columns) {
    __shared__ float partial[THREADS];
    const int tid = threadIdx.x;
    const long start = (long)blockIdx.x * columns;

    float top = -INFINITY;
    for (int i = tid; i < columns; i += THREADS) top = fmaxf(top, x[start + i]);
    partial[tid] = top;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) partial[tid] = fmaxf(partial[tid], partial[tid + half]);
        __syncthreads();
    }
    top = partial[0];
    __syncthreads();

    float sum = 0.0f;
    for (int i = tid; i < columns; i += THREADS) sum += expf(x[start + i] - top);
    partial[tid] = sum;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) partial[tid] += partial[tid + half];
        __syncthreads();
    }

    const float scale = 1.0f / partial[0];
    for (int i = tid; i < columns; i += THREADS) out[start + i] = expf(x[start + i] - top) * scale;
}

torch::Tensor row_softmax(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    const int rows = x.size(0), columns = x.size(1);
    softmax_kernel<<<rows, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), columns);
    return out;
}
"""

extension = load_inline(
    name="softmax",
    cpp_sources="torch::Tensor row_softmax(torch::Tensor x);",
    cuda_sources=source,
    functions=["row_softmax"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.row_softmax(x)
