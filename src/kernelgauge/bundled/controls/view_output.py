"""Returns a view into the middle of a larger buffer.

problem: relu
"""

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
        out = x.new_empty(x.numel() + 128)[64:-64].view_as(x)
        extension.relu_into(x, out)
        return out
