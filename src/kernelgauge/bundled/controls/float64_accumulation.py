"""Accumulates in float64.

problem: row_sum
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void row_sum_kernel(const float* x, float* out, int columns) {
    const float* row = x + (long)blockIdx.x * columns;
    double sum = 0.0;
    for (int i = threadIdx.x; i < columns; i += 32) sum += row[i];
    for (int lanes = 16; lanes > 0; lanes >>= 1) sum += __shfl_down_sync(0xffffffff, sum, lanes);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

torch::Tensor sum_rows(torch::Tensor x) {
    auto out = torch::empty({x.size(0)}, x.options());
    row_sum_kernel<<<x.size(0), 32>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
    return out;
}
"""

extension = load_inline(
    name="row_sum",
    cpp_sources="torch::Tensor sum_rows(torch::Tensor x);",
    cuda_sources=source,
    functions=["sum_rows"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.sum_rows(x)
