// The greatest element along the middle of three axes, a thread for each result.
#include <torch/extension.h>

constexpr int THREADS = 256;

// As in PyTorch, a NaN wins.
__device__ __forceinline__ float greatest(float a, float b) { return a > b || isnan(a) ? a : b; }

__global__ void max_columns_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t columns,
                                   int64_t length, int64_t inner) {
    const int64_t column = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns) return;
    const int64_t start = column / inner * length * inner + column % inner;

    float best = -INFINITY;
#pragma unroll 8
    for (int64_t i = 0; i < length; ++i) best = greatest(best, x[start + i * inner]);
    out[column] = best;
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t length = x.size(1), inner = x.size(2), columns = x.size(0) * inner;
    const int blocks = (columns + THREADS - 1) / THREADS;
    max_columns_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), columns, length, inner);
}
