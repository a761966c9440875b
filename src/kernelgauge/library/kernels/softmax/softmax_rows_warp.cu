// Softmax of each row, by one warp. The safe form gives zeros for a row that is all masked.
#include <torch/extension.h>

constexpr int WARPS = 4;

__global__ void softmax_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t rows,
                                    int64_t length) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += row * length;
    out += row * length;

    float top = -INFINITY;
#pragma unroll 4
    for (int64_t i = lane; i < length; i += 32) top = fmaxf(top, x[i]);
    for (int offset = 16; offset > 0; offset >>= 1) top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, offset));

    float sum = 0.0f;
    for (int64_t i = lane; i < length; i += 32) sum += expf(x[i] - top);
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_xor_sync(0xffffffff, sum, offset);

    const bool all_masked = SAFE_SOFTMAX && top == -INFINITY;
    for (int64_t i = lane; i < length; i += 32) out[i] = all_masked ? 0.0f : expf(x[i] - top) / sum;
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t rows = x.size(0), length = x.size(1);
    const int blocks = (rows + WARPS - 1) / WARPS;
    softmax_rows_kernel<<<blocks, WARPS * 32>>>(x.data_ptr<float>(), out.data_ptr<float>(), rows, length);
}
