// A tensor times a number, a thread for each element.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void mul_scalar_kernel(const float* x, float* out, int64_t n, const float* held, float number) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float scalar = SCALAR_IS_HELD ? *held : number;
        out[i] = x[i] * scalar;
    }
}

void run(torch::Tensor x, torch::Tensor out, std::optional<torch::Tensor> held, float number) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    mul_scalar_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), n, held ? held->data_ptr<float>() : nullptr, number);
}
