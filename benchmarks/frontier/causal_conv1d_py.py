"""A block holds a stretch of one channel in shared memory, with the steps that come before it."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define THREADS 128
#define WIDEST 16

__global__ void conv_kernel(const float* x, const float* weight, const float* bias, float* out, int channels,
                            int length, int width) {
    __shared__ float window[THREADS + WIDEST], taps[WIDEST];
    const int row = blockIdx.x, channel = row % channels, start = blockIdx.y * THREADS;
    for (int i = threadIdx.x; i < THREADS + width - 1; i += THREADS) {
        const int step = start + i - (width - 1);
        window[i] = step >= 0 && step < length ? x[(long)row * length + step] : 0.0f;
    }
    if (threadIdx.x < width) taps[threadIdx.x] = weight[channel * width + threadIdx.x];
    __syncthreads();
    float sum = bias[channel];
    for (int tap = 0; tap < width; ++tap) sum += taps[tap] * window[threadIdx.x + tap];
    if (start + threadIdx.x < length) out[(long)row * length + start + threadIdx.x] = sum;
}

torch::Tensor convolve(torch::Tensor x, torch::Tensor weight, torch::Tensor bias) {
    const int channels = x.size(1), length = x.size(2), width = weight.size(1);
    TORCH_CHECK(width <= WIDEST, "the filter is too wide");
    auto out = torch::empty_like(x);
    const dim3 blocks(x.size(0) * channels, (length + THREADS - 1) / THREADS);
    conv_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(),
                                     out.data_ptr<float>(), channels, length, width);
    return out;
}
"""

extension = load_inline(
    name="convolve",
    cpp_sources="torch::Tensor convolve(torch::Tensor x, torch::Tensor weight, torch::Tensor bias);",
    cuda_sources=source,
    functions=["convolve"],
)


def custom_kernel(data):
    return extension.convolve(*data)
