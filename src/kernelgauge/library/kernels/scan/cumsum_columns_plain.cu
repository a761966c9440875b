// Running sums along the middle of three axes, a thread for each column.
#include <torch/extension.h>

constexpr int THREADS = 512;
constexpr int ITEMS = 8;

__global__ void cumsum_columns_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t columns,
                                      int64_t length, int64_t inner) {
    const int64_t column = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t own_length = column < columns ? length : 0;
    const int64_t start = column / inner * length * inner + column % inner;

    float running = 0.0f;
    for (int64_t first = 0; first < length; first += ITEMS) {
        float values[ITEMS];
#pragma unroll
        for (int k = 0; k < ITEMS; ++k)
            if (first + k < own_length) values[k] = x[start + (first + k) * inner];
        __syncthreads();  // for speed alone: warps share lines of memory, and should write each at one time
#pragma unroll
        for (int k = 0; k < ITEMS; ++k) {
            if (first + k < own_length) {
                running += values[k];
                out[start + (first + k) * inner] = running;
            }
        }
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t length = x.size(1), inner = x.size(2), columns = x.size(0) * inner;
    const int blocks = (columns + THREADS - 1) / THREADS;
    cumsum_columns_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), columns, length, inner);
}
