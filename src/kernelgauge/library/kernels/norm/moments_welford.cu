// Each group's mean and variance, by one block, in one pass of Welford's method.
#include <torch/extension.h>

constexpr int THREADS = 256;

// x is (batch, groups, area). A group's elements are one plane, or that plane of every sample.
__device__ __forceinline__ int64_t place_of(int64_t group, int64_t i, int64_t groups, int64_t area) {
    return ACROSS_BATCH ? (i / area * groups + group) * area + i % area : group * area + i;
}

__global__ void moments_kernel(const float* __restrict__ x, float* mean, float* variance, int64_t groups, int64_t area,
                               int64_t count) {
    __shared__ float counts[THREADS], centres[THREADS], squares[THREADS];
    const int tid = threadIdx.x;
    const int64_t group = blockIdx.x;

    float seen = 0.0f, centre = 0.0f, square = 0.0f;
#pragma unroll 8
    for (int64_t i = tid; i < count; i += THREADS) {
        const float v = x[place_of(group, i, groups, area)], delta = v - centre;
        seen += 1.0f;
        centre += __fdividef(delta, seen);
        square += delta * (v - centre);
    }
    counts[tid] = seen;
    centres[tid] = centre;
    squares[tid] = square;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half && counts[tid + half] > 0.0f) {
            const float both = counts[tid] + counts[tid + half], share = counts[tid + half] / both;
            const float delta = centres[tid + half] - centres[tid];
            centres[tid] += delta * share;
            squares[tid] += squares[tid + half] + delta * delta * counts[tid] * share;
            counts[tid] = both;
        }
        __syncthreads();
    }
    if (tid == 0) {
        mean[group] = centres[0];
        variance[group] = squares[0] / count;
    }
}

void run(torch::Tensor x, torch::Tensor mean, torch::Tensor variance) {
    const int64_t groups = x.size(1), area = x.size(2), count = ACROSS_BATCH ? x.size(0) * area : area;
    moments_kernel<<<groups, THREADS>>>(
        x.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(), groups, area, count);
}
