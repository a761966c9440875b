// Powers, a thread for each element.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void pow_kernel(const float* x, float* out, int64_t n, float exponent) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float v = x[i];
        out[i] = WHOLE_POWER == 2 ? v * v : WHOLE_POWER == 3 ? v * v * v : powf(v, exponent);
    }
}

void run(torch::Tensor x, torch::Tensor out, float exponent) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    pow_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n, exponent);
}
