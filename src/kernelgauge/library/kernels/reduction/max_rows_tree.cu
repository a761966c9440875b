// The greatest element of each row, by one block, with a tree in shared memory.
#include <torch/extension.h>

constexpr int THREADS = 256;

// As in PyTorch, a NaN wins.
__device__ __forceinline__ float greatest(float a, float b) { return a > b || isnan(a) ? a : b; }

__global__ void max_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t length) {
    __shared__ float partial[THREADS];
    const int tid = threadIdx.x;
    x += blockIdx.x * length;

    float best = -INFINITY;
#pragma unroll 4
    for (int64_t i = tid; i < length; i += THREADS) best = greatest(best, x[i]);
    partial[tid] = best;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) partial[tid] = greatest(partial[tid], partial[tid + half]);
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = partial[0];
}

void run(torch::Tensor x, torch::Tensor out) {
    const int rows = x.size(0);
    max_rows_kernel<<<rows, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
}
