// The sum of two tensors, four elements at a time, on aligned pointers.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void add_kernel(const float* a, const float* b, float* out, int64_t n) {
    const int64_t i = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) * 4;
    if (i + 4 <= n) {
        const float4 left = *reinterpret_cast<const float4*>(a + i);
        const float4 right = *reinterpret_cast<const float4*>(b + i);
        float4 result;
        result.x = left.x + right.x;
        result.y = left.y + right.y;
        result.z = left.z + right.z;
        result.w = left.w + right.w;
        *reinterpret_cast<float4*>(out + i) = result;
    } else {
        for (int64_t j = i; j < n; ++j) out[j] = a[j] + b[j];
    }
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + 4 * THREADS - 1) / (4 * THREADS);
    add_kernel<<<blocks, THREADS>>>(a.data_ptr<float>(), b.data_ptr<float>(), out.data_ptr<float>(), n);
}
