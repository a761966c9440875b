// A bias added to each channel.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int ITEMS = 4;

// `lanes` threads share a plane, and each takes every `lanes`-th element of it.
__global__ void add_channel_kernel(const float* x, const float* bias, float* out, int64_t planes, int64_t channels,
                                   int64_t area, int64_t lanes) {
    const int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t plane = thread / lanes, lane = thread % lanes;
    if (plane >= planes) return;
    x += plane * area;
    out += plane * area;
    const float own = bias[plane % channels];

    float values[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) {
        const int64_t i = lane + k * lanes;
        if (i < area) values[k] = x[i];
    }
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) {
        const int64_t i = lane + k * lanes;
        if (i < area) out[i] = values[k] + own;
    }
}

void run(torch::Tensor x, torch::Tensor bias, torch::Tensor out) {
    const int64_t planes = x.size(0) * x.size(1), area = x.size(2);
    const int64_t lanes = (area + ITEMS - 1) / ITEMS;
    const int blocks = (planes * lanes + THREADS - 1) / THREADS;
    add_channel_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), bias.data_ptr<float>(), out.data_ptr<float>(), planes, x.size(1), area, lanes);
}
