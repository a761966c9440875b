// One of two tensors' elements, as a condition says.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void where_kernel(const bool* condition, const float* a, const float* b, float* out, int64_t n) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float first = a[i], second = b[i];
        out[i] = condition[i] ? first : second;
    }
}

void run(torch::Tensor condition, torch::Tensor a, torch::Tensor b, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    where_kernel<<<blocks, THREADS>>>(
        condition.data_ptr<bool>(), a.data_ptr<float>(), b.data_ptr<float>(), out.data_ptr<float>(), n);
}
