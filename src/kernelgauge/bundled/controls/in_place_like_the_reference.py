"""Overwrites its input, as the reference does.

problem: clamp_in_place
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

__global__ void clamp_kernel(const float* x, float* out, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = fminf(fmaxf(x[i], -0.5f), 0.5f);
}

void clamp_into(torch::Tensor x, torch::Tensor out) {
    const int count = x.numel();
    clamp_kernel<<<(count + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), count);
}
"""

extension = load_inline(
    name="clamp",
    cpp_sources="void clamp_into(torch::Tensor x, torch::Tensor out);",
    cuda_sources=source,
    functions=["clamp_into"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        extension.clamp_into(x, x)
        return x
