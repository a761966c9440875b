// Running products along each row, by one warp, with shuffles.
#include <torch/extension.h>

constexpr int WARPS = 4;
constexpr int ITEMS = 4;

__global__ void cumprod_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t rows,
                                    int64_t length) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += row * length;
    out += row * length;

    float carry = 1.0f;
    for (int64_t start = 0; start < length; start += 32 * ITEMS) {
        float values[ITEMS];
#pragma unroll
        for (int k = 0; k < ITEMS; ++k) {
            const int64_t i = start + 32 * k + lane;
            values[k] = i < length ? x[i] : 1.0f;
        }
#pragma unroll
        for (int k = 0; k < ITEMS; ++k) {
            float v = values[k];
            for (int offset = 1; offset < 32; offset <<= 1) {
                const float before = __shfl_up_sync(0xffffffff, v, offset);
                if (lane >= offset) v *= before;
            }
            v *= carry;
            const int64_t i = start + 32 * k + lane;
            if (i < length) out[i] = v;
            carry = __shfl_sync(0xffffffff, v, 31);
        }
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t rows = x.size(0), length = x.size(1);
    const int blocks = (rows + WARPS - 1) / WARPS;
    cumprod_rows_kernel<<<blocks, WARPS * 32>>>(x.data_ptr<float>(), out.data_ptr<float>(), rows, length);
}
