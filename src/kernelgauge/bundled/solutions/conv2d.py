"""A direct convolution, one output for each thread."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__global__ void conv_kernel(const float* x, const float* weight, const float* bias, float* out,
                            int in_channels, int height, int width, int window) {
    const int out_height = height - window + 1, out_width = width - window + 1;
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= out_height * out_width) return;
    const int row = pixel / out_width, column = pixel % out_width;
    const long filter = blockIdx.y, image = blockIdx.z;

    float sum = bias[filter];
    for (int channel = 0; channel < in_channels; ++channel) {
        const float* plane = x + (image * in_channels + channel) * height * width;
        const float* taps = weight + (filter * in_channels + channel) * window * window;
        for (int i = 0; i < window; ++i)
            for (int j = 0; j < window; ++j) sum += plane[(row + i) * width + column + j] * taps[i * window + j];
    }
    out[(image * gridDim.y + filter) * out_height * out_width + pixel] = sum;
}

torch::Tensor convolve(torch::Tensor x, torch::Tensor weight, torch::Tensor bias) {
    x = x.contiguous();
    const int channels = x.size(1), height = x.size(2), width = x.size(3), window = weight.size(2);
    auto out = torch::empty({x.size(0), weight.size(0), height - window + 1, width - window + 1}, x.options());
    const int pixels = out.size(2) * out.size(3);
    const dim3 grid((pixels + 127) / 128, out.size(1), out.size(0));
    conv_kernel<<<grid, 128>>>(x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(),
                               out.data_ptr<float>(), channels, height, width, window);
    return out;
}
"""

extension = load_inline(
    name="conv2d",
    cpp_sources="torch::Tensor convolve(torch::Tensor x, torch::Tensor weight, torch::Tensor bias);",
    cuda_sources=source,
    functions=["convolve"],
)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, window):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, window)

    def forward(self, x):
        return extension.convolve(x, self.conv.weight, self.conv.bias)
