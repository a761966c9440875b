// The product of two tensors, in a grid-stride loop.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int PER_BLOCK = 1024;

__global__ void mul_kernel(const float* a, const float* b, float* out, int64_t n) {
    const int64_t stride = (int64_t)gridDim.x * blockDim.x;
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        
        out[i] = a[i] * b[i];
    }
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + PER_BLOCK - 1) / PER_BLOCK;
    mul_kernel<<<blocks, THREADS>>>(a.data_ptr<float>(), b.data_ptr<float>(), out.data_ptr<float>(), n);
}
