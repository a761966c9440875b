// The mean of each row, by one block, with warp shuffles.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void mean_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t length) {
    __shared__ float partial[THREADS / 32];
    const int tid = threadIdx.x;
    x += blockIdx.x * length;

    float sum = 0.0f;
#pragma unroll 4
    for (int64_t i = tid; i < length; i += THREADS) sum += x[i];
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (tid % 32 == 0) partial[tid / 32] = sum;
    __syncthreads();
    if (tid == 0) {
        float total = 0.0f;
        for (int warp = 0; warp < THREADS / 32; ++warp) total += partial[warp];
        out[blockIdx.x] = total / length;
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int rows = x.size(0);
    mean_rows_kernel<<<rows, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
}
