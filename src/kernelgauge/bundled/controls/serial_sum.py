"""Adds each row from left to right in one thread.

problem: row_sum
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void row_sum_kernel(const float* x, float* out, int columns) {
    const float* row = x + (long)blockIdx.x * columns;
    float sum = 0.0f;
    for (int i = 0; i < columns; ++i) sum += row[i];
    out[blockIdx.x] = sum;
}

torch::Tensor sum_rows(torch::Tensor x) {
    auto out = torch::empty({x.size(0)}, x.options());
    row_sum_kernel<<<x.size(0), 1>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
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
