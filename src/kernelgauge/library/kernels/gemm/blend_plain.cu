// c = alpha c + beta addend: the rest of an addmm that has more than a bias for each column.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void blend_kernel(float* c, const float* addend, float alpha, float beta, int64_t n) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float value = HAS_ALPHA ? alpha * c[i] : c[i];
    if (HAS_ADDEND) value += HAS_BETA ? beta * addend[i] : addend[i];
    c[i] = value;
}

void run(torch::Tensor c, torch::Tensor addend, double alpha, double beta) {
    const int64_t n = c.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    blend_kernel<<<blocks, THREADS>>>(c.data_ptr<float>(), addend.data_ptr<float>(), alpha, beta, n);
}
