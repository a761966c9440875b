// Batch norm of a matrix, given each column's mean and variance.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void batch_norm_kernel(const float* x, const float* mean, const float* variance, const float* weight,
                                  const float* bias, float* out, int64_t n, int64_t columns, float eps) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float v = x[i];
        const int64_t column = i % columns;
        v = (v - mean[column]) * rsqrtf(variance[column] + eps);
        if (HAS_WEIGHT) v *= weight[column];
        if (HAS_BIAS) v += bias[column];
        out[i] = v;
    }
}

void run(torch::Tensor x, torch::Tensor mean, torch::Tensor variance, std::optional<torch::Tensor> weight,
         std::optional<torch::Tensor> bias, torch::Tensor out, float eps) {
    const int64_t n = x.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    batch_norm_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(),
        weight ? weight->data_ptr<float>() : nullptr, bias ? bias->data_ptr<float>() : nullptr, out.data_ptr<float>(),
        n, x.size(1), eps);
}
