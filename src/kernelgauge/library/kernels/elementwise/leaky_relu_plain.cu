// Leaky ReLU, a thread for each element.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void leaky_relu_kernel(const float* x, float* out, int64_t n, float slope) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float v = x[i];
        out[i] = v > 0.0f ? v : v * slope;
    }
}

void run(torch::Tensor x, torch::Tensor out, float slope) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    leaky_relu_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n, slope);
}
