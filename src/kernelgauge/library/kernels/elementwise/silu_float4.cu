// SiLU, four elements at a time, on aligned pointers.
#include <torch/extension.h>

constexpr int THREADS = 256;

__device__ __forceinline__ float silu_of(float v) {
    return v / (1.0f + expf(-v));
}

__global__ void silu_kernel(const float* x, float* out, int64_t n) {
    const int64_t i = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) * 4;
    if (i + 4 <= n) {
        const float4 v = *reinterpret_cast<const float4*>(x + i);
        float4 result;
        result.x = silu_of(v.x);
        result.y = silu_of(v.y);
        result.z = silu_of(v.z);
        result.w = silu_of(v.w);
        *reinterpret_cast<float4*>(out + i) = result;
    } else {
        for (int64_t j = i; j < n; ++j) out[j] = silu_of(x[j]);
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + 4 * THREADS - 1) / (4 * THREADS);
    silu_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n);
}
