// Group norm, by one warp for each group. x is (batch, groups, a group's channels, area).
#include <torch/extension.h>

constexpr int WARPS = 4;

__device__ float warp_sum(float sum) {
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_xor_sync(0xffffffff, sum, offset);
    return sum;
}

__global__ void group_norm_kernel(const float* __restrict__ x, const float* __restrict__ weight,
                                  const float* __restrict__ bias, float* __restrict__ out, int64_t rows,
                                  int64_t length, int groups, int group_channels, int64_t area, float eps) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += row * length;
    out += row * length;
    const int64_t first_channel = row % groups * group_channels;

    float sum = 0.0f;
#pragma unroll 4
    for (int64_t i = lane; i < length; i += 32) sum += x[i];
    const float mean = warp_sum(sum) / length;

    float square = 0.0f;
    for (int64_t i = lane; i < length; i += 32) square += (x[i] - mean) * (x[i] - mean);
    const float scale = rsqrtf(warp_sum(square) / length + eps);

    for (int64_t i = lane; i < length; i += 32) {
        const int64_t channel = first_channel + (HAS_PLANES ? i / area : i);
        float v = (x[i] - mean) * scale;
        if (HAS_WEIGHT) v *= weight[channel];
        if (HAS_BIAS) v += bias[channel];
        out[i] = v;
    }
}

void run(torch::Tensor x, std::optional<torch::Tensor> weight, std::optional<torch::Tensor> bias, torch::Tensor out,
         float eps) {
    const int64_t groups = x.size(1), group_channels = x.size(2), area = HAS_PLANES ? x.size(3) : 1;
    const int64_t rows = x.size(0) * groups, length = group_channels * area;
    const int blocks = (rows + WARPS - 1) / WARPS;
    group_norm_kernel<<<blocks, WARPS * 32>>>(
        x.data_ptr<float>(), weight ? weight->data_ptr<float>() : nullptr, bias ? bias->data_ptr<float>() : nullptr,
        out.data_ptr<float>(), rows, length, groups, group_channels, area, eps);
}
