"""Finds the maximum and the sum in one pass, rescaling as it goes.

problem: softmax
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void softmax_kernel(const float* x, float* out, int columns) {
    const long start = (long)blockIdx.x * columns;
    float top = -3.4e38f, sum = 0.0f;
    for (int i = threadIdx.x; i < columns; i += 32) {
        const float next = fmaxf(top, x[start + i]);
        sum = sum * expf(top - next) + expf(x[start + i] - next);
        top = next;
    }
    for (int lanes = 16; lanes > 0; lanes >>= 1) {
        const float other_top = __shfl_xor_sync(0xffffffff, top, lanes);
        const float other_sum = __shfl_xor_sync(0xffffffff, sum, lanes);
        const float next = fmaxf(top, other_top);
        sum = sum * expf(top - next) + other_sum * expf(other_top - next);
        top = next;
    }
    for (int i = threadIdx.x; i < columns; i += 32) out[start + i] = expf(x[start + i] - top) / sum;
}

torch::Tensor row_softmax(torch::Tensor x) {
    auto out = torch::empty_like(x);
    softmax_kernel<<<x.size(0), 32>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
    return out;
}
"""

extension = load_inline(
    name="softmax",
    cpp_sources="torch::Tensor row_softmax(torch::Tensor x);",
    cuda_sources=source,
    functions=["row_softmax"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.row_softmax(x)
