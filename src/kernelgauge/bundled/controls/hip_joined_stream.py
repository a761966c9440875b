"""Launches on a stream of its own, between events that tie it to the caller's.

problem: relu
"""

import os

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

os.environ["CXX"] = "hipcc"

source = """
#include <hip/hip_runtime.h>
#include <c10/hip/HIPException.h>
#include <c10/hip/HIPStream.h>

__global__ void relu_kernel(const float* x, float* out, int count) {
    const int i = hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x;
    if (i < count) out[i] = fmaxf(x[i], 0.0f);
}

torch::Tensor relu_hip(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    const int count = x.numel();
    static hipStream_t side = nullptr;
    static hipEvent_t event;
    if (!side) {
        C10_HIP_CHECK(hipStreamCreateWithFlags(&side, hipStreamNonBlocking));
        C10_HIP_CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    }
    const hipStream_t current = c10::hip::getCurrentHIPStream();
    hipEventRecord(event, current);
    hipStreamWaitEvent(side, event, 0);
    relu_kernel<<<(count + 255) / 256, 256, 0, side>>>(x.data_ptr<float>(), out.data_ptr<float>(), count);
    hipEventRecord(event, side);
    hipStreamWaitEvent(current, event, 0);
    return out;
}
"""

extension = load_inline(name="relu_hip", cpp_sources=source, functions=["relu_hip"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.relu_hip(x)
