// Each group's mean and variance, by one block, in two passes.
#include <torch/extension.h>

constexpr int THREADS = 256;

// x is (batch, groups, area). A group's elements are one plane, or that plane of every sample.
__device__ __forceinline__ int64_t place_of(int64_t group, int64_t i, int64_t groups, int64_t area) {
    return ACROSS_BATCH ? (i / area * groups + group) * area + i % area : group * area + i;
}

__device__ float block_sum(float sum, float* partial) {
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    float total = 0.0f;
    for (int warp = 0; warp < THREADS / 32; ++warp) total += partial[warp];
    return total;
}

__global__ void moments_kernel(const float* __restrict__ x, float* mean, float* variance, int64_t groups, int64_t area,
                               int64_t count) {
    __shared__ float sums[THREADS / 32], squares[THREADS / 32];
    const int64_t group = blockIdx.x;

    float sum = 0.0f;
#pragma unroll 4
    for (int64_t i = threadIdx.x; i < count; i += THREADS) sum += x[place_of(group, i, groups, area)];
    const float centre = block_sum(sum, sums) / count;

    float square = 0.0f;
    for (int64_t i = threadIdx.x; i < count; i += THREADS) {
        const float deviation = x[place_of(group, i, groups, area)] - centre;
        square += deviation * deviation;
    }
    square = block_sum(square, squares);
    if (threadIdx.x == 0) {
        mean[group] = centre;
        variance[group] = square / count;
    }
}

void run(torch::Tensor x, torch::Tensor mean, torch::Tensor variance) {
    const int64_t groups = x.size(1), area = x.size(2), count = ACROSS_BATCH ? x.size(0) * area : area;
    moments_kernel<<<groups, THREADS>>>(
        x.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(), groups, area, count);
}
