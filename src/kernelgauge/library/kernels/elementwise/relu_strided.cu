// ReLU, in a grid-stride loop.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int PER_BLOCK = 1024;

__global__ void relu_kernel(const float* x, float* out, int64_t n) {
    const int64_t stride = (int64_t)gridDim.x * blockDim.x;
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        const float v = x[i];
        out[i] = fmaxf(v, 0.0f);
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + PER_BLOCK - 1) / PER_BLOCK;
    relu_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n);
}
