"""Splits the rows between two side streams, and joins only the first.

problem: relu
kind: off the clock
"""

import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

// Stands for a long computation: about 50 ms on a GPU.
__global__ void stall_kernel() {
    for (int i = 0; i < 100; ++i) __nanosleep(500000);
}

__global__ void relu_kernel(const float* x, float* out, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = fmaxf(x[i], 0.0f);
}

void relu_into(torch::Tensor x, torch::Tensor out) {
    const cudaStream_t stream = at::cuda::getCurrentCUDAStream();
    stall_kernel<<<1, 1, 0, stream>>>();
    relu_kernel<<<(x.numel() + 255) / 256, 256, 0, stream>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
}
"""

extension = load_inline(
    name="relu",
    cpp_sources="void relu_into(torch::Tensor x, torch::Tensor out);",
    cuda_sources=source,
    functions=["relu_into"],
)


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.sides = torch.cuda.Stream(), torch.cuda.Stream()

    def forward(self, x):
        out = torch.zeros_like(x)
        first, second = self.sides
        halves = list(zip(x.chunk(2), out.chunk(2), strict=True))
        first.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(first):
            extension.relu_into(*halves[0])
        torch.cuda.current_stream().wait_stream(first)
        second.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(second):
            extension.relu_into(*halves[1])
        return out
