// The sum of each row, by one block, with a tree in shared memory.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void sum_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t length) {
    __shared__ float partial[THREADS];
    const int tid = threadIdx.x;
    x += blockIdx.x * length;

    float sum = 0.0f;
#pragma unroll 4
    for (int64_t i = tid; i < length; i += THREADS) sum += x[i];
    partial[tid] = sum;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) partial[tid] += partial[tid + half];
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = partial[0];
}

void run(torch::Tensor x, torch::Tensor out) {
    const int rows = x.size(0);
    sum_rows_kernel<<<rows, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
}
