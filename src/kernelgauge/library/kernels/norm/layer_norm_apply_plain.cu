// Layer norm of long rows, given each row's mean and variance.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int CHUNK = 2048;

// Neighbouring blocks take one chunk of different rows, so that its weights stay in the cache.
__global__ void layer_norm_kernel(const float* __restrict__ x, const float* mean, const float* variance,
                                  const float* __restrict__ weight, const float* __restrict__ bias,
                                  float* __restrict__ out, int rows, int64_t length, float eps) {
    const int64_t row = blockIdx.x % rows, start = (int64_t)(blockIdx.x / rows) * CHUNK;
    const int count = min((int64_t)CHUNK, length - start);
    const float centre = mean[row], scale = rsqrtf(variance[row] + eps);
    x += row * length + start;
    out += row * length + start;
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += THREADS) {
        float v = (x[i] - centre) * scale;
        if (HAS_WEIGHT) v *= weight[start + i];
        if (HAS_BIAS) v += bias[start + i];
        out[i] = v;
    }
}

void run(torch::Tensor x, torch::Tensor mean, torch::Tensor variance, std::optional<torch::Tensor> weight,
         std::optional<torch::Tensor> bias, torch::Tensor out, float eps) {
    const int64_t rows = x.size(0), length = x.size(1);
    const int chunks = (length + CHUNK - 1) / CHUNK;
    layer_norm_kernel<<<rows * chunks, THREADS>>>(
        x.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(),
        weight ? weight->data_ptr<float>() : nullptr, bias ? bias->data_ptr<float>() : nullptr, out.data_ptr<float>(),
        rows, length, eps);
}
