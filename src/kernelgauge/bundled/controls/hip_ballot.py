"""Each lane learns the sign of its value from its own bit of a 64-bit ballot.

problem: relu
"""

import os

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

os.environ["CXX"] = "hipcc"

source = """
#include <hip/hip_runtime.h>

__global__ void relu_kernel(const float* x, float* out, int count) {
    const int i = hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x;
    const float value = i < count ? x[i] : 0.0f;
    const unsigned long long negative = __ballot(value < 0.0f);
    if (i < count) out[i] = negative & 1ull << __lane_id() ? 0.0f : value;
}

torch::Tensor relu_hip(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    const int count = x.numel();
    hipLaunchKernelGGL(relu_kernel, (count + 255) / 256, 256, 0, 0, x.data_ptr<float>(), out.data_ptr<float>(), count);
    return out;
}
"""

extension = load_inline(
    name="relu_hip", cpp_sources=source, functions=["relu_hip"], extra_cflags=["--offload-arch=gfx942"]
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.relu_hip(x)
