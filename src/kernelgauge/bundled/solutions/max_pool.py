"""One output for each thread."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void max_pool_kernel(const float* x, float* out, long count, int height, int width,
                                int out_height, int out_width, int window, int stride, int padding) {
    const long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const int left = i % out_width * stride - padding;
    const int top = i / out_width % out_height * stride - padding;
    const float* plane = x + i / out_width / out_height * height * width;

    float best = -INFINITY;
    for (int row = top; row < top + window; ++row) {
        for (int column = left; column < left + window; ++column) {
            if (row >= 0 && row < height && column >= 0 && column < width)
                best = fmaxf(best, plane[row * width + column]);
        }
    }
    out[i] = best;
}

torch::Tensor pool(torch::Tensor x, int window, int stride, int padding) {
    x = x.contiguous();
    const int height = x.size(2), width = x.size(3);
    const int out_height = (height + 2 * padding - window) / stride + 1;
    const int out_width = (width + 2 * padding - window) / stride + 1;
    auto out = torch::empty({x.size(0), x.size(1), out_height, out_width}, x.options());
    const long count = out.numel();
    max_pool_kernel<<<(count + 255) / 256, 256>>>(x.data_ptr<float>(), out.data_ptr<float>(), count, height, width,
                                                  out_height, out_width, window, stride, padding);
    return out;
}
"""

extension = load_inline(
    name="max_pool",
    cpp_sources="torch::Tensor pool(torch::Tensor x, int window, int stride, int padding);",
    cuda_sources=source,
    functions=["pool"],
)


class ModelNew(nn.Module):
    def __init__(self, window, stride, padding):
        super().__init__()
        self.geometry = (window, stride, padding)

    def forward(self, x):
        return extension.pool(x, *self.geometry)
