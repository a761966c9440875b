// Softmax of each row, by one block, with two trees in shared memory.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void softmax_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t length) {
    __shared__ float partial[THREADS];
    const int tid = threadIdx.x;
    x += blockIdx.x * length;
    out += blockIdx.x * length;

    float top = -INFINITY;
#pragma unroll 4
    for (int64_t i = tid; i < length; i += THREADS) top = fmaxf(top, x[i]);
    partial[tid] = top;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) partial[tid] = fmaxf(partial[tid], partial[tid + half]);
        __syncthreads();
    }
    top = partial[0];
    __syncthreads();

    float sum = 0.0f;
#pragma unroll 4
    for (int64_t i = tid; i < length; i += THREADS) sum += expf(x[i] - top);
    partial[tid] = sum;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) partial[tid] += partial[tid + half];
        __syncthreads();
    }

    const float scale = 1.0f / partial[0];
#pragma unroll 4
    for (int64_t i = tid; i < length; i += THREADS) out[i] = expf(x[i] - top) * scale;
}

void run(torch::Tensor x, torch::Tensor out) {
    const int rows = x.size(0);
    softmax_rows_kernel<<<rows, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
}
