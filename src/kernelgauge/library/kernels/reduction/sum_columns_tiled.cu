// The sum along the middle of three axes. Several threads share a result, through shared memory.
#include <torch/extension.h>

constexpr int TILE_COLUMNS = 32;
constexpr int SLICES = 16;

__global__ void sum_columns_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t columns,
                                   int64_t length, int64_t inner) {
    __shared__ float partial[SLICES][TILE_COLUMNS];
    const int64_t column = (int64_t)blockIdx.x * TILE_COLUMNS + threadIdx.x;
    const int64_t start = column / inner * length * inner + column % inner;

    float sum = 0.0f;
    if (column < columns) {
#pragma unroll 8
        for (int64_t i = threadIdx.y; i < length; i += SLICES) sum += x[start + i * inner];
    }
    partial[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y == 0 && column < columns) {
        for (int slice = 1; slice < SLICES; ++slice) sum += partial[slice][threadIdx.x];
        out[column] = sum;
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t length = x.size(1), inner = x.size(2), columns = x.size(0) * inner;
    const int blocks = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
    sum_columns_kernel<<<blocks, dim3(TILE_COLUMNS, SLICES)>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), columns, length, inner);
}
