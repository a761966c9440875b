// The logarithm of the sum of exponentials along the middle of three axes, a thread for each result.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void logsumexp_columns_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t columns,
                                         int64_t length, int64_t inner) {
    const int64_t column = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns) return;
    const int64_t start = column / inner * length * inner + column % inner;

    float top = -3.402823466e38f, sum = 0.0f;  // finite, so that a masked element adds exp(-inf) and not a NaN
#pragma unroll 4
    for (int64_t i = 0; i < length; ++i) {
        const float v = x[start + i * inner], raised = fmaxf(top, v);
        sum = sum * expf(top - raised) + expf(v - raised);
        top = raised;
    }
    out[column] = top + logf(sum);
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t length = x.size(1), inner = x.size(2), columns = x.size(0) * inner;
    const int blocks = (columns + THREADS - 1) / THREADS;
    logsumexp_columns_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), columns, length, inner);
}
