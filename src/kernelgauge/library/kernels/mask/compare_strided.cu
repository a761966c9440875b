// Each element against a number. The constants say which outcomes count as true.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int PER_BLOCK = 1024;

__global__ void compare_kernel(const float* __restrict__ x, bool* __restrict__ out, int64_t n, float number) {
    const int64_t start = (int64_t)blockIdx.x * PER_BLOCK + threadIdx.x;
#pragma unroll
    for (int offset = 0; offset < PER_BLOCK; offset += THREADS) {
        const int64_t i = start + offset;
        if (i < n) {
            const float v = x[i];
            if (IF_LESS && IF_GREATER) {
                out[i] = v != number;
            } else {
                out[i] = (IF_LESS && v < number) || (IF_EQUAL && v == number) || (IF_GREATER && v > number);
            }
        }
    }
}

void run(torch::Tensor x, torch::Tensor out, float number) {
    const int64_t n = x.numel();
    const int blocks = (n + PER_BLOCK - 1) / PER_BLOCK;
    compare_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<bool>(), n, number);
}
