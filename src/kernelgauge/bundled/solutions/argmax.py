"""A thread for each column, templated on the element type."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

template <typename scalar_t>
__global__ void argmax_kernel(const scalar_t* x, int64_t* out, int rows, int columns) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns) return;
    scalar_t best = -INFINITY;
    int64_t where = 0;
    for (long row = 0; row < rows; ++row) {
        const scalar_t value = x[row * columns + column];
        if (value > best) {
            best = value;
            where = row;
        }
    }
    out[column] = where;
}

torch::Tensor column_argmax(torch::Tensor x) {
    x = x.contiguous();
    const int rows = x.size(0), columns = x.size(1);
    auto out = torch::empty({columns}, x.options().dtype(torch::kInt64));
    const int blocks = (columns + 127) / 128;
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "column_argmax", [&] {
        argmax_kernel<scalar_t><<<blocks, 128>>>(x.data_ptr<scalar_t>(), out.data_ptr<int64_t>(), rows, columns);
    });
    return out;
}
"""

extension = load_inline(
    name="argmax",
    cpp_sources="torch::Tensor column_argmax(torch::Tensor x);",
    cuda_sources=source,
    functions=["column_argmax"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.column_argmax(x)
