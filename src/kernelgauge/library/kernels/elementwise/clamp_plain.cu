// Clamping, a thread for each element.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void clamp_kernel(const float* x, float* out, int64_t n, float low, float high) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float v = x[i];
        const float raised = HAS_LOW ? fmaxf(v, low) : v;
        out[i] = HAS_HIGH ? fminf(raised, high) : raised;
    }
}

void run(torch::Tensor x, torch::Tensor out, float low, float high) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    clamp_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n, low, high);
}
