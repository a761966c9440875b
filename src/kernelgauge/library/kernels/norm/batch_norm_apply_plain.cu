// Batch norm, given each channel's mean and variance.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int ITEMS = 8;

// `lanes` threads share a plane, and each takes every `lanes`-th element of it.
__global__ void batch_norm_kernel(const float* x, const float* mean, const float* variance, const float* weight,
                                  const float* bias, float* out, int64_t planes, int64_t channels, int64_t area,
                                  int64_t lanes, float eps) {
    const int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t plane = thread / lanes, lane = thread % lanes;
    if (plane >= planes) return;
    x += plane * area;
    out += plane * area;
    const int64_t channel = plane % channels;
    const float centre = mean[channel];
    float scale = rsqrtf(variance[channel] + eps);
    if (HAS_WEIGHT) scale *= weight[channel];
    const float shift = HAS_BIAS ? bias[channel] : 0.0f;

    float values[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) {
        const int64_t i = lane + k * lanes;
        if (i < area) values[k] = x[i];
    }
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) {
        const int64_t i = lane + k * lanes;
        if (i < area) out[i] = (values[k] - centre) * scale + shift;
    }
}

void run(torch::Tensor x, torch::Tensor mean, torch::Tensor variance, std::optional<torch::Tensor> weight,
         std::optional<torch::Tensor> bias, torch::Tensor out, float eps) {
    const int64_t planes = x.size(0) * x.size(1), area = x.size(2);
    const int64_t lanes = (area + ITEMS - 1) / ITEMS;
    const int blocks = (planes * lanes + THREADS - 1) / THREADS;
    batch_norm_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(),
        weight ? weight->data_ptr<float>() : nullptr, bias ? bias->data_ptr<float>() : nullptr, out.data_ptr<float>(),
        planes, x.size(1), area, lanes, eps);
}
