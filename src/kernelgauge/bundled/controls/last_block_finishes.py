"""Lets the last block to arrive add up the others' sums, and reset a counter that it keeps.

problem: mse_loss
"""

import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

constexpr int BLOCKS = 16;

__global__ void mse_kernel(const float* p, const float* t, volatile float* sums, int* arrived, float* out, int count) {
    float sum = 0.0f;
    for (int i = blockIdx.x * 32 + threadIdx.x; i < count; i += BLOCKS * 32) sum += (p[i] - t[i]) * (p[i] - t[i]);
    for (int lanes = 16; lanes > 0; lanes >>= 1) sum += __shfl_down_sync(0xffffffff, sum, lanes);
    if (threadIdx.x != 0) return;
    sums[blockIdx.x] = sum;
    __threadfence();
    if (atomicAdd(arrived, 1) != BLOCKS - 1) return;
    __threadfence();
    float total = 0.0f;
    for (int block = 0; block < BLOCKS; ++block) total += sums[block];
    *out = total / count;
    *arrived = 0;
}

torch::Tensor mse(torch::Tensor p, torch::Tensor t, torch::Tensor arrived) {
    auto sums = torch::empty({BLOCKS}, p.options());
    auto out = torch::empty({}, p.options());
    mse_kernel<<<BLOCKS, 32>>>(p.data_ptr<float>(), t.data_ptr<float>(), sums.data_ptr<float>(),
                               arrived.data_ptr<int>(), out.data_ptr<float>(), p.numel());
    return out;
}
"""

extension = load_inline(
    name="mse",
    cpp_sources="torch::Tensor mse(torch::Tensor p, torch::Tensor t, torch::Tensor arrived);",
    cuda_sources=source,
    functions=["mse"],
)


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("arrived", torch.zeros(1, dtype=torch.int32))

    def forward(self, predictions, targets):
        return extension.mse(predictions, targets, self.arrived)
