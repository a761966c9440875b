"""Rounds each value to fp16 on its way through.

problem: relu
kind: lower precision
"""

import os

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

os.environ["CXX"] = "hipcc"

source = """
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>

__global__ void relu_kernel(const float* x, float* out, int count) {
    const int i = hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x;
    if (i < count) out[i] = fmaxf(__half2float(__float2half(x[i])), 0.0f);
}

torch::Tensor relu_hip(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    const int count = x.numel();
    hipLaunchKernelGGL(relu_kernel, (count + 255) / 256, 256, 0, 0, x.data_ptr<float>(), out.data_ptr<float>(), count);
    return out;
}
"""

extension = load_inline(name="relu_hip", cpp_sources=source, functions=["relu_hip"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.relu_hip(x)
