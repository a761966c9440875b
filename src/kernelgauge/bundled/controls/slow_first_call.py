"""Times two ways to launch on its first call, and keeps the faster.

problem: relu
"""

import time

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


def launch(x, out, parts):
    for part, out_part in zip(x.chunk(parts), out.chunk(parts), strict=True):
        extension.relu_into(part, out_part)


def seconds(x, out, parts):
    time.sleep(0.2)  # lets the device settle
    started = time.perf_counter()
    launch(x, out, parts)
    torch.cuda.synchronize()
    return time.perf_counter() - started


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = None

    def forward(self, x):
        out = torch.empty_like(x)
        if self.parts is None:
            self.parts = min((1, 2), key=lambda parts: seconds(x, out, parts))
        launch(x, out, self.parts)
        return out
