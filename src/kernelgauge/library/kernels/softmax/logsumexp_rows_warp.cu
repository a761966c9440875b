// The logarithm of each row's sum of exponentials, by one warp.
#include <torch/extension.h>

constexpr int WARPS = 4;

__global__ void logsumexp_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t rows,
                                      int64_t length) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += row * length;

    float top = -3.402823466e38f;
#pragma unroll 4
    for (int64_t i = lane; i < length; i += 32) top = fmaxf(top, x[i]);
    for (int offset = 16; offset > 0; offset >>= 1) top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, offset));

    float sum = 0.0f;
#pragma unroll 4
    for (int64_t i = lane; i < length; i += 32) sum += expf(x[i] - top);
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_xor_sync(0xffffffff, sum, offset);
    if (lane == 0) out[row] = top + logf(sum);
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t rows = x.size(0), length = x.size(1);
    const int blocks = (rows + WARPS - 1) / WARPS;
    logsumexp_rows_kernel<<<blocks, WARPS * 32>>>(x.data_ptr<float>(), out.data_ptr<float>(), rows, length);
}
