// The sum of each long row. A block sums a chunk, and adds it to the result atomically.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int CHUNK = 8192;

__global__ void sum_rows_kernel(const float* __restrict__ x, float* out, int64_t length, int chunks) {
    __shared__ float partial[THREADS / 32];
    const int tid = threadIdx.x;
    const int64_t row = MANY_ROWS ? blockIdx.x / chunks : 0;
    const int64_t start = (blockIdx.x - row * chunks) * CHUNK;
    const int count = min((int64_t)CHUNK, length - start);
    x += row * length + start;

    float sum = 0.0f;
#pragma unroll 8
    for (int i = tid; i < count; i += THREADS) sum += x[i];
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (tid % 32 == 0) partial[tid / 32] = sum;
    __syncthreads();
    if (tid == 0) {
        float total = 0.0f;
        for (int warp = 0; warp < THREADS / 32; ++warp) total += partial[warp];
        atomicAdd(&out[row], total);
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t rows = MANY_ROWS ? x.size(0) : 1, length = x.size(1);
    const int chunks = (length + CHUNK - 1) / CHUNK;
    out.zero_();
    sum_rows_kernel<<<rows * chunks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), length, chunks);
}
