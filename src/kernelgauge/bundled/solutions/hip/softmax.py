"""A wavefront for each row, with the width asked of the device."""

import os

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

os.environ["CXX"] = "hipcc"

source = """
#include <hip/hip_runtime.h>
#include <ATen/hip/HIPContext.h>

__global__ void softmax_kernel(const float* x, float* out, int columns) {
    const float* row = x + (long)blockIdx.x * columns;
    float top = -INFINITY, total = 0.0f;
    for (int i = threadIdx.x; i < columns; i += warpSize) top = fmaxf(top, row[i]);
    for (int bits = warpSize / 2; bits > 0; bits /= 2) top = fmaxf(top, __shfl_xor(top, bits));
    for (int i = threadIdx.x; i < columns; i += warpSize) total += expf(row[i] - top);
    for (int bits = warpSize / 2; bits > 0; bits /= 2) total += __shfl_xor(total, bits);
    for (int i = threadIdx.x; i < columns; i += warpSize)
        out[(long)blockIdx.x * columns + i] = expf(row[i] - top) / total;
}

torch::Tensor softmax_rows(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    int lanes = 0;
    TORCH_CHECK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0) == hipSuccess);
    const hipStream_t stream = at::hip::getCurrentHIPStream();
    softmax_kernel<<<x.size(0), lanes, 0, stream>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
    return out;
}
"""

extension = load_inline(name="softmax_rows", cpp_sources=source, functions=["softmax_rows"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.softmax_rows(x)
