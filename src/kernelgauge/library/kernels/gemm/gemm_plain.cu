// c = a b + bias, a thread for each output.
#include <torch/extension.h>

constexpr int THREADS = 128;

__global__ void gemm_kernel(
        const float* __restrict__ a, const float* __restrict__ b, const float* __restrict__ bias, float* __restrict__ c,
        int m, int n, int k, int64_t outputs) {
    const int64_t output = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (output >= outputs) return;
    const int64_t column = output % n;
#if BATCHED
    const int64_t row = output / n % m, batch = output / n / m;
    a += batch * m * k;
    b += batch * k * n;
#else
    const int64_t row = output / n;
#endif

    float sum = 0.0f;
    for (int i = 0; i < k; ++i) {
        const float left = a[TRANSPOSED_A ? (int64_t)i * m + row : row * k + i];
        const float right = b[TRANSPOSED_B ? column * k + i : (int64_t)i * n + column];
        sum += left * right;
    }
    c[output] = HAS_BIAS ? sum + bias[column] : sum;
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor bias, torch::Tensor c) {
    const int m = a.size(1), k = a.size(2), n = b.size(2);
    const int blocks = (c.numel() + THREADS - 1) / THREADS;
    gemm_kernel<<<blocks, THREADS>>>(
        a.data_ptr<float>(), b.data_ptr<float>(), bias.data_ptr<float>(), c.data_ptr<float>(), m, n, k, c.numel());
}
