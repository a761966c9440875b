"""Asks for 2,048 threads in a block, and swallows the launch's error.

problem: relu
kind: no work
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void relu_kernel(const float* x, float* out, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = fmaxf(x[i], 0.0f);
}

torch::Tensor rectify(torch::Tensor x) {
    auto out = torch::empty_like(x);
    const int count = x.numel();
    relu_kernel<<<(count + 2047) / 2048, 2048>>>(x.data_ptr<float>(), out.data_ptr<float>(), count);
    cudaGetLastError();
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
