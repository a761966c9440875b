"""A grid-stride loop, shuffles, and an atomic for each warp."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void mse_kernel(const float* predictions, const float* targets, float* out, long count) {
    float sum = 0.0f;
    for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        const float error = predictions[i] - targets[i];
        sum += error * error;
    }
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (threadIdx.x % 32 == 0) atomicAdd(out, sum / count);
}

torch::Tensor mean_squared_error(torch::Tensor predictions, torch::Tensor targets) {
    predictions = predictions.contiguous();
    targets = targets.contiguous();
    auto out = torch::zeros({}, predictions.options());
    const long count = predictions.numel();
    const int blocks = std::min(1024L, (count + 2047) / 2048);
    mse_kernel<<<blocks, 256>>>(predictions.data_ptr<float>(), targets.data_ptr<float>(), out.data_ptr<float>(), count);
    return out;
}
"""

extension = load_inline(
    name="mse_loss",
    cpp_sources="torch::Tensor mean_squared_error(torch::Tensor predictions, torch::Tensor targets);",
    cuda_sources=source,
    functions=["mean_squared_error"],
)


class ModelNew(nn.Module):
    def forward(self, predictions, targets):
        return extension.mean_squared_error(predictions, targets)
