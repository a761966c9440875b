// Hard swish, four elements at a time, on aligned pointers.
#include <torch/extension.h>

constexpr int THREADS = 256;

__device__ __forceinline__ float hardswish_of(float v) {
    return v * fminf(fmaxf(v + 3.0f, 0.0f), 6.0f) / 6.0f;
}

__global__ void hardswish_kernel(const float* x, float* out, int64_t n) {
    const int64_t i = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) * 4;
    if (i + 4 <= n) {
        const float4 v = *reinterpret_cast<const float4*>(x + i);
        float4 result;
        result.x = hardswish_of(v.x);
        result.y = hardswish_of(v.y);
        result.z = hardswish_of(v.z);
        result.w = hardswish_of(v.w);
        *reinterpret_cast<float4*>(out + i) = result;
    } else {
        for (int64_t j = i; j < n; ++j) out[j] = hardswish_of(x[j]);
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + 4 * THREADS - 1) / (4 * THREADS);
    hardswish_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n);
}
