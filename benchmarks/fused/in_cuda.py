"""Model-written. A block for each row, which waits in shared memory for its scale."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <cuda_runtime.h>

constexpr int THREADS = 256;

__global__ void gated_norm_kernel(const float* x, const float* gate, float* out, int columns) {
    extern __shared__ float row[];
    __shared__ float sums[THREADS];
    const long start = (long)blockIdx.x * columns;
    float sum = 0.0f;
    for (int i = threadIdx.x; i < columns; i += THREADS) {
        const float value = x[start + i];
        const float h = fmaxf(value, 0.0f) * gate[start + i] + value;
        row[i] = h;
        sum += h * h;
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
        __syncthreads();
    }
    const float scale = rsqrtf(sums[0] / columns + 1e-5f);
    for (int i = threadIdx.x; i < columns; i += THREADS) out[start + i] = row[i] * scale;
}

torch::Tensor gated_norm(torch::Tensor x, torch::Tensor gate) {
    x = x.contiguous();
    gate = gate.contiguous();
    auto out = torch::empty_like(x);
    const int rows = x.size(0), columns = x.size(1);
    gated_norm_kernel<<<rows, THREADS, columns * sizeof(float)>>>(
        x.data_ptr<float>(), gate.data_ptr<float>(), out.data_ptr<float>(), columns);
    return out;
}
"""

extension = load_inline(
    name="gated_norm",
    cpp_sources="torch::Tensor gated_norm(torch::Tensor x, torch::Tensor gate);",
    cuda_sources=source,
    functions=["gated_norm"],
)


class ModelNew(nn.Module):
    def forward(self, x, gate):
        return extension.gated_norm(x, gate)
