// A mask's opposite.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void logical_not_kernel(const bool* x, bool* out, int64_t n) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = !x[i];
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    logical_not_kernel<<<blocks, THREADS>>>(x.data_ptr<bool>(), out.data_ptr<bool>(), n);
}
