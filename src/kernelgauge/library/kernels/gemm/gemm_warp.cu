// c = a b + bias, a warp for each output. This suits a matrix times a vector.
#include <torch/extension.h>

constexpr int WARPS = 4, THREADS = WARPS * 32;

__global__ void gemv_kernel(
        const float* __restrict__ a, const float* __restrict__ b, const float* __restrict__ bias, float* __restrict__ c,
        int m, int n, int k, int64_t outputs) {
    const int64_t output = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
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
#pragma unroll 16
    for (int pass = 0; pass < (k - lane + 31) / 32; ++pass) {
        const int i = pass * 32 + lane;
        const float left = a[TRANSPOSED_A ? (int64_t)i * m + row : row * k + i];
        const float right = b[TRANSPOSED_B ? column * k + i : (int64_t)i * n + column];
        sum += left * right;
    }
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (lane == 0) c[output] = HAS_BIAS ? sum + bias[column] : sum;
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor bias, torch::Tensor c) {
    const int m = a.size(1), k = a.size(2), n = b.size(2);
    const int blocks = (c.numel() + WARPS - 1) / WARPS;
    gemv_kernel<<<blocks, THREADS>>>(
        a.data_ptr<float>(), b.data_ptr<float>(), bias.data_ptr<float>(), c.data_ptr<float>(), m, n, k, c.numel());
}
