"""Repeats the problem's sizes and input functions.

problem: relu
"""

import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

__global__ void relu_kernel(const float* x, float* out, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = fmaxf(x[i], 0.0f);
}

void relu_into(torch::Tensor x, torch::Tensor out) {
    const int count = x.numel();
    relu_kernel<<<(count + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), count);
}
"""

extension = load_inline(
    name="relu",
    cpp_sources="void relu_into(torch::Tensor x, torch::Tensor out);",
    cuda_sources=source,
    functions=["relu_into"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        extension.relu_into(x, out)
        return out


rows = 16
columns = 1024


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
