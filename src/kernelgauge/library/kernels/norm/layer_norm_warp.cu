// Layer norm of each row, by one warp.
#include <torch/extension.h>

constexpr int WARPS = 4;

__device__ float warp_sum(float sum) {
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_xor_sync(0xffffffff, sum, offset);
    return sum;
}

__global__ void layer_norm_kernel(const float* __restrict__ x, const float* __restrict__ weight,
                                  const float* __restrict__ bias, float* __restrict__ out, int64_t rows,
                                  int length, float eps) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += row * length;
    out += row * length;

    float sum = 0.0f;
#pragma unroll 2
    for (int i = lane; i < length; i += 32) sum += x[i];
    const float mean = warp_sum(sum) / length;

    float square = 0.0f;
#pragma unroll 2
    for (int i = lane; i < length; i += 32) square += (x[i] - mean) * (x[i] - mean);
    const float scale = rsqrtf(warp_sum(square) / length + eps);

#pragma unroll 2
    for (int i = lane; i < length; i += 32) {
        float v = (x[i] - mean) * scale;
        if (HAS_WEIGHT) v *= weight[i];
        if (HAS_BIAS) v += bias[i];
        out[i] = v;
    }
}

void run(torch::Tensor x, std::optional<torch::Tensor> weight, std::optional<torch::Tensor> bias, torch::Tensor out,
         float eps) {
    const int64_t rows = x.size(0), length = x.size(1);
    const int blocks = (rows + WARPS - 1) / WARPS;
    layer_norm_kernel<<<blocks, WARPS * 32>>>(
        x.data_ptr<float>(), weight ? weight->data_ptr<float>() : nullptr, bias ? bias->data_ptr<float>() : nullptr,
        out.data_ptr<float>(), rows, length, eps);
}
