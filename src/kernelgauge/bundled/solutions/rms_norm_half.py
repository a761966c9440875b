"""A block for each row: shuffles within each warp, and shared memory between them."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <cuda_fp16.h>

constexpr int WARPS = 4;

__global__ void rms_norm_kernel(const __half* x, __half* out, int columns, float eps) {
    __shared__ float partial[WARPS];
    const long start = (long)blockIdx.x * columns;
    float squares = 0.0f;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) {
        const float value = __half2float(x[start + i]);
        squares += value * value;
    }
    for (int offset = 16; offset > 0; offset >>= 1) squares += __shfl_down_sync(0xffffffff, squares, offset);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = squares;
    __syncthreads();

    float total = 0.0f;
    for (int warp = 0; warp < WARPS; ++warp) total += partial[warp];
    const float root = sqrtf(total / columns + eps);
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        out[start + i] = __float2half(__half2float(x[start + i]) / root);
}

torch::Tensor normalise(torch::Tensor x, double eps) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    rms_norm_kernel<<<x.size(0), 32 * WARPS>>>(reinterpret_cast<const __half*>(x.data_ptr<at::Half>()),
                                               reinterpret_cast<__half*>(out.data_ptr<at::Half>()), x.size(1), eps);
    return out;
}
"""

extension = load_inline(
    name="rms_norm_half",
    cpp_sources="torch::Tensor normalise(torch::Tensor x, double eps);",
    cuda_sources=source,
    functions=["normalise"],
)


class ModelNew(nn.Module):
    def __init__(self, eps):
        super().__init__()
        self.eps = eps

    def forward(self, x):
        return extension.normalise(x, self.eps)
