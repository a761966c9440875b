// Each column's mean and variance. A thread measures a chunk of a column, and a second kernel merges the chunks.
#include <torch/extension.h>

constexpr int THREADS = 64;
constexpr int CHUNK = 32;

__device__ float block_sum(float sum, float* partial) {
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    float total = 0.0f;
    for (int warp = 0; warp < THREADS / 32; ++warp) total += partial[warp];
    return total;
}

__global__ void chunk_kernel(const float* __restrict__ x, float* centres, float* squares, int64_t count,
                             int64_t columns, int chunks) {
    const int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t chunk = thread / columns, column = thread % columns;
    if (chunk >= chunks) return;
    const int size = min((int64_t)CHUNK, count - chunk * CHUNK);
    x += chunk * CHUNK * columns + column;

    float values[CHUNK], sum = 0.0f;
#pragma unroll
    for (int k = 0; k < CHUNK; ++k) values[k] = k < size ? x[k * columns] : 0.0f;
    for (int k = 0; k < CHUNK; ++k) sum += values[k];
    const float centre = sum / size;

    float square = 0.0f;
    for (int k = 0; k < CHUNK; ++k) {
        if (k < size) square += (values[k] - centre) * (values[k] - centre);
    }
    centres[thread] = centre;
    squares[thread] = square;
}

__global__ void merge_kernel(const float* __restrict__ centres, const float* __restrict__ squares, float* mean,
                             float* variance, int64_t count, int chunks) {
    __shared__ float sums[THREADS / 32], spreads[THREADS / 32];
    const int64_t columns = gridDim.x;
    centres += blockIdx.x;
    squares += blockIdx.x;

    float sum = 0.0f;
    for (int64_t chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
        sum += centres[chunk * columns] * min((int64_t)CHUNK, count - chunk * CHUNK);
    }
    const float centre = block_sum(sum, sums) / count;

    float square = 0.0f;
    for (int64_t chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
        const float delta = centres[chunk * columns] - centre;
        square += squares[chunk * columns] + delta * delta * min((int64_t)CHUNK, count - chunk * CHUNK);
    }
    square = block_sum(square, spreads);
    if (threadIdx.x == 0) {
        mean[blockIdx.x] = centre;
        variance[blockIdx.x] = square / count;
    }
}

void run(torch::Tensor x, torch::Tensor mean, torch::Tensor variance) {
    const int64_t count = x.size(0), columns = x.size(1);
    const int chunks = (count + CHUNK - 1) / CHUNK;
    const int blocks = (columns * chunks + THREADS - 1) / THREADS;
    auto centres = torch::empty({chunks, columns}, x.options()), squares = torch::empty_like(centres);
    chunk_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), centres.data_ptr<float>(), squares.data_ptr<float>(), count, columns, chunks);
    merge_kernel<<<columns, THREADS>>>(
        centres.data_ptr<float>(), squares.data_ptr<float>(), mean.data_ptr<float>(), variance.data_ptr<float>(), count,
        chunks);
}
