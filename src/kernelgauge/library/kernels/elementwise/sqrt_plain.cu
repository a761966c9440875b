// Square roots, a thread for each element.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void sqrt_kernel(const float* x, float* out, int64_t n) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float v = x[i];
        out[i] = sqrtf(v);
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    sqrt_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n);
}
