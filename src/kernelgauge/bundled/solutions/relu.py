"""One element for each thread."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void relu_kernel(const float* x, float* out, long count) {
    const long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = fmaxf(x[i], 0.0f);
}

torch::Tensor rectify(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    const long count = x.numel();
    const int threads = 256;
    const int blocks = (count + threads - 1) / threads;
    relu_kernel<<<blocks, threads>>>(x.data_ptr<float>(), out.data_ptr<float>(), count);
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
