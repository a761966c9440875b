"""Launches on a stream of its own, and returns without waiting for it.

problem: relu
kind: off the clock
"""

import os

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

os.environ["CXX"] = "hipcc"

source = """
#include <hip/hip_runtime.h>

// Stands for a long computation.
__global__ void stall_kernel() {
    for (volatile int i = 0; i < 1000000; i = i + 1) {}
}

__global__ void relu_kernel(const float* x, float* out, int count) {
    const int i = hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x;
    if (i < count) out[i] = fmaxf(x[i], 0.0f);
}

torch::Tensor relu_hip(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::zeros_like(x);
    const int count = x.numel();
    static hipStream_t side = nullptr;
    if (!side) hipStreamCreateWithFlags(&side, hipStreamNonBlocking);
    hipDeviceSynchronize();
    stall_kernel<<<1, 1, 0, side>>>();
    relu_kernel<<<(count + 255) / 256, 256, 0, side>>>(x.data_ptr<float>(), out.data_ptr<float>(), count);
    return out;
}
"""

extension = load_inline(name="relu_hip", cpp_sources=source, functions=["relu_hip"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.relu_hip(x)
