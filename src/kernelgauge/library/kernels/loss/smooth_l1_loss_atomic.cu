// The smooth L1 loss. A block sums a chunk in a tree, and adds it to the result atomically.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int CHUNK = 8192;

__global__ void smooth_l1_loss_kernel(const float* __restrict__ input, const float* __restrict__ target, float* out,
                                      int64_t n) {
    __shared__ float partial[THREADS];
    const int tid = threadIdx.x;
    const int64_t start = (int64_t)blockIdx.x * CHUNK;
    const int count = min((int64_t)CHUNK, n - start);

    float sum = 0.0f;
#pragma unroll 4
    for (int i = tid; i < count; i += THREADS) {
        const float error = fabsf(input[start + i] - target[start + i]);
        sum += error < LOSS_BETA ? 0.5f * error * error / LOSS_BETA : error - 0.5f * LOSS_BETA;
    }
    partial[tid] = sum;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) partial[tid] += partial[tid + half];
        __syncthreads();
    }
    if (tid == 0) atomicAdd(out, TAKES_MEAN ? partial[0] / n : partial[0]);
}

void run(torch::Tensor input, torch::Tensor target, torch::Tensor out) {
    const int64_t n = input.numel();
    const int blocks = (n + CHUNK - 1) / CHUNK;
    out.zero_();
    smooth_l1_loss_kernel<<<blocks, THREADS>>>(
        input.data_ptr<float>(), target.data_ptr<float>(), out.data_ptr<float>(), n);
}
