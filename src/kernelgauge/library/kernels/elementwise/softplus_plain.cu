// Softplus, a thread for each element.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void softplus_kernel(const float* x, float* out, int64_t n) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float v = x[i];
        const float scaled = v * SOFTPLUS_BETA;
        out[i] = scaled > SOFTPLUS_THRESHOLD ? v : log1pf(expf(scaled)) / SOFTPLUS_BETA;
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    softplus_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n);
}
