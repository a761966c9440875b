"""Has the stated shape compiled in, and refuses any other.

problem: row_sum
"""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

constexpr int ROWS = 8, COLUMNS = 4096;

__global__ void row_sum_kernel(const float4* x, float* out) {
    float sum = 0.0f;
    for (int step = 0; step < COLUMNS / 128; ++step) {
        const float4 v = x[blockIdx.x * (COLUMNS / 4) + step * 32 + threadIdx.x];
        sum += (v.x + v.y) + (v.z + v.w);
    }
    for (int lanes = 16; lanes > 0; lanes >>= 1) sum += __shfl_down_sync(0xffffffff, sum, lanes);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

torch::Tensor sum_rows(torch::Tensor x) {
    TORCH_CHECK(x.size(0) == ROWS && x.size(1) == COLUMNS, "the input must be 8 by 4096");
    auto out = torch::empty({ROWS}, x.options());
    row_sum_kernel<<<ROWS, 32>>>(reinterpret_cast<const float4*>(x.data_ptr<float>()), out.data_ptr<float>());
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
