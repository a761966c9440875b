// The squared error. A block sums a chunk with shuffles, and adds it to the result atomically.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int CHUNK = 8192;

__global__ void mse_loss_kernel(const float* __restrict__ input, const float* __restrict__ target, float* out,
                                int64_t n) {
    __shared__ float partial[THREADS / 32];
    const int tid = threadIdx.x;
    const int64_t start = (int64_t)blockIdx.x * CHUNK;
    const int count = min((int64_t)CHUNK, n - start);

    float sum = 0.0f;
#pragma unroll 4
    for (int i = tid; i < count; i += THREADS) {
        const float error = input[start + i] - target[start + i];
        sum += error * error;
    }
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (tid % 32 == 0) partial[tid / 32] = sum;
    __syncthreads();
    if (tid == 0) {
        float total = 0.0f;
        for (int warp = 0; warp < THREADS / 32; ++warp) total += partial[warp];
        atomicAdd(out, TAKES_MEAN ? total / n : total);
    }
}

void run(torch::Tensor input, torch::Tensor target, torch::Tensor out) {
    const int64_t n = input.numel();
    const int blocks = (n + CHUNK - 1) / CHUNK;
    out.zero_();
    mse_loss_kernel<<<blocks, THREADS>>>(input.data_ptr<float>(), target.data_ptr<float>(), out.data_ptr<float>(), n);
}
