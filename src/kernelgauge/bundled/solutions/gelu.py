"""Four elements for each thread as a float4, and a scalar tail."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__device__ float gelu_of(float x) { return 0.5f * x * (1.0f + erff(x * 0.70710678f)); }

__global__ void gelu_kernel(const float* x, float* out, long count) {
    const long first = 4 * ((long)blockIdx.x * blockDim.x + threadIdx.x);
    if (first + 4 <= count) {
        const float4 v = *reinterpret_cast<const float4*>(x + first);
        *reinterpret_cast<float4*>(out + first) = make_float4(gelu_of(v.x), gelu_of(v.y), gelu_of(v.z), gelu_of(v.w));
    } else {
        for (long i = first; i < count; ++i) out[i] = gelu_of(x[i]);
    }
}

torch::Tensor exact_gelu(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    const long count = x.numel();
    const int blocks = (count + 1023) / 1024;
    gelu_kernel<<<blocks, 256>>>(x.data_ptr<float>(), out.data_ptr<float>(), count);
    return out;
}
"""

extension = load_inline(
    name="gelu",
    cpp_sources="torch::Tensor exact_gelu(torch::Tensor x);",
    cuda_sources=source,
    functions=["exact_gelu"],
)


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.exact_gelu(x)
