// The greater of two tensors, a thread for each element.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void maximum_kernel(const float* a, const float* b, float* out, int64_t n) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        
        out[i] = fmaxf(a[i], b[i]);
    }
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    maximum_kernel<<<blocks, THREADS>>>(a.data_ptr<float>(), b.data_ptr<float>(), out.data_ptr<float>(), n);
}
