// A tensor times a number, four elements at a time, on aligned pointers.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void mul_scalar_kernel(const float* x, float* out, int64_t n, const float* held, float number) {
    const int64_t i = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) * 4;
    const float scalar = SCALAR_IS_HELD ? *held : number;
    if (i + 4 <= n) {
        const float4 v = *reinterpret_cast<const float4*>(x + i);
        float4 result;
        result.x = v.x * scalar;
        result.y = v.y * scalar;
        result.z = v.z * scalar;
        result.w = v.w * scalar;
        *reinterpret_cast<float4*>(out + i) = result;
    } else {
        for (int64_t j = i; j < n; ++j) out[j] = x[j] * scalar;
    }
}

void run(torch::Tensor x, torch::Tensor out, std::optional<torch::Tensor> held, float number) {
    const int64_t n = out.numel();
    const int blocks = (n + 4 * THREADS - 1) / (4 * THREADS);
    mul_scalar_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), n, held ? held->data_ptr<float>() : nullptr, number);
}
