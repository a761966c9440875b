// Batch norm of a matrix, given each column's mean and variance. A thread takes a few rows of one column.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int ITEMS = 8;

__global__ void batch_norm_kernel(const float* x, const float* mean, const float* variance, const float* weight,
                                  const float* bias, float* out, int64_t rows, int64_t columns, float eps) {
    const int column = blockIdx.y * blockDim.x + threadIdx.x;
    const int64_t first = (int64_t)blockIdx.x * ITEMS;
    if (column >= columns) return;
    const float centre = mean[column];
    float scale = rsqrtf(variance[column] + eps);
    if (HAS_WEIGHT) scale *= weight[column];
    const float shift = HAS_BIAS ? bias[column] : 0.0f;

    float values[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; ++k)
        if (first + k < rows) values[k] = x[(first + k) * columns + column];
#pragma unroll
    for (int k = 0; k < ITEMS; ++k)
        if (first + k < rows) out[(first + k) * columns + column] = (values[k] - centre) * scale + shift;
}

void run(torch::Tensor x, torch::Tensor mean, torch::Tensor variance, std::optional<torch::Tensor> weight,
         std::optional<torch::Tensor> bias, torch::Tensor out, float eps) {
    const int64_t rows = x.size(0), columns = x.size(1);
    const dim3 blocks((rows + ITEMS - 1) / ITEMS, (columns + THREADS - 1) / THREADS);
    batch_norm_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(),
        weight ? weight->data_ptr<float>() : nullptr, bias ? bias->data_ptr<float>() : nullptr, out.data_ptr<float>(),
        rows, columns, eps);
}
