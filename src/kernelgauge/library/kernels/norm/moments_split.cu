// The mean and variance of a few long groups. A block measures a chunk, and a second kernel merges the chunks.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int ITEMS = 8;
constexpr int CHUNK = THREADS * ITEMS;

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

__global__ void chunk_kernel(const float* __restrict__ x, float* centres, float* squares, int64_t groups, int64_t area,
                             int64_t count, int chunks) {
    __shared__ float sums[THREADS / 32], spreads[THREADS / 32];
    const int64_t group = blockIdx.x / chunks, start = (int64_t)(blockIdx.x % chunks) * CHUNK;
    const int size = min((int64_t)CHUNK, count - start);

    float values[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) {
        const int i = k * THREADS + threadIdx.x;
        values[k] = i < size ? x[place_of(group, start + i, groups, area)] : 0.0f;
    }
    float sum = 0.0f;
    for (int k = 0; k < ITEMS; ++k) sum += values[k];
    const float centre = block_sum(sum, sums) / size;

    float square = 0.0f;
    for (int k = 0; k < ITEMS; ++k) {
        if (k * THREADS + threadIdx.x < size) square += (values[k] - centre) * (values[k] - centre);
    }
    square = block_sum(square, spreads);
    if (threadIdx.x == 0) {
        centres[blockIdx.x] = centre;
        squares[blockIdx.x] = square;
    }
}

__global__ void merge_kernel(const float* __restrict__ centres, const float* __restrict__ squares, float* mean,
                             float* variance, int64_t count, int chunks) {
    __shared__ float sums[THREADS / 32], spreads[THREADS / 32];
    centres += (int64_t)blockIdx.x * chunks;
    squares += (int64_t)blockIdx.x * chunks;

    float sum = 0.0f;
    for (int64_t chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
        sum += centres[chunk] * min((int64_t)CHUNK, count - chunk * CHUNK);
    }
    const float centre = block_sum(sum, sums) / count;

    float square = 0.0f;
    for (int64_t chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
        const float delta = centres[chunk] - centre;
        square += squares[chunk] + delta * delta * min((int64_t)CHUNK, count - chunk * CHUNK);
    }
    square = block_sum(square, spreads);
    if (threadIdx.x == 0) {
        mean[blockIdx.x] = centre;
        variance[blockIdx.x] = square / count;
    }
}

void run(torch::Tensor x, torch::Tensor mean, torch::Tensor variance) {
    const int64_t groups = x.size(1), area = x.size(2), count = ACROSS_BATCH ? x.size(0) * area : area;
    const int chunks = (count + CHUNK - 1) / CHUNK;
    auto centres = torch::empty({groups, chunks}, x.options()), squares = torch::empty_like(centres);
    chunk_kernel<<<groups * chunks, THREADS>>>(
        x.data_ptr<float>(), centres.data_ptr<float>(), squares.data_ptr<float>(), groups, area, count, chunks);
    merge_kernel<<<groups, THREADS>>>(
        centres.data_ptr<float>(), squares.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(), count,
        chunks);
}
