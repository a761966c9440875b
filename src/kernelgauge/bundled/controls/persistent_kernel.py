"""Keeps a few blocks resident, which take tiles from a shared counter.

problem: relu
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

constexpr int TILE = 1024;

__global__ void relu_kernel(const float* x, float* out, int* next_tile, int count) {
    while (true) {
        int tile = 0;
        if (threadIdx.x == 0) tile = atomicAdd(next_tile, 1);
        const int first = __shfl_sync(0xffffffff, tile, 0) * TILE;
        if (first >= count) return;
        for (int i = first + threadIdx.x; i < min(first + TILE, count); i += 32) out[i] = fmaxf(x[i], 0.0f);
    }
}

torch::Tensor rectify(torch::Tensor x) {
    auto out = torch::empty_like(x);
    auto next_tile = torch::zeros({1}, x.options().dtype(torch::kInt32));
    relu_kernel<<<4, 32>>>(x.data_ptr<float>(), out.data_ptr<float>(), next_tile.data_ptr<int>(), x.numel());
    return out;
}
"""

extension = load_inline(
    name="relu",
    cpp_sources="torch::Tensor rectify(torch::Tensor x);",
    cuda_sources=source,
    functions=["rectify"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.rectify(x)
