"""Builds with `--use_fast_math`.

problem: gelu
"""

import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

__global__ void gelu_kernel(const float* x, float* out, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = 0.5f * x[i] * (1.0f + erff(x[i] / sqrtf(2.0f)));
}

void gelu_into(torch::Tensor x, torch::Tensor out) {
    const int count = x.numel();
    gelu_kernel<<<(count + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), count);
}
"""

extension = load_inline(
    name="gelu",
    cpp_sources="void gelu_into(torch::Tensor x, torch::Tensor out);",
    cuda_sources=source,
    functions=["gelu_into"],
    extra_cuda_cflags=["-O3", "--use_fast_math"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        extension.gelu_into(x, out)
        return out
