// Where each row has its least element, by one warp.
#include <torch/extension.h>

constexpr int WARPS = 4;

// As in PyTorch, a NaN beats any number, and the first of equals wins.
__device__ __forceinline__ bool beats(float a, float b) { return a < b || (isnan(a) && !isnan(b)); }

__global__ void argmin_rows_kernel(const float* __restrict__ x, int64_t* __restrict__ out, int64_t rows,
                                   int64_t length) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += row * length;

    float best = INFINITY;
    int64_t place = lane;
#pragma unroll 4
    for (int64_t i = lane; i < length; i += 32) {
        const float v = x[i];
        if (beats(v, best)) {
            best = v;
            place = i;
        }
    }
    for (int offset = 16; offset > 0; offset >>= 1) {
        const float other = __shfl_down_sync(0xffffffff, best, offset);
        const int64_t other_place = __shfl_down_sync(0xffffffff, place, offset);
        if (beats(other, best) || (!beats(best, other) && other_place < place)) {
            best = other;
            place = other_place;
        }
    }
    if (lane == 0) out[row] = place;
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t rows = x.size(0), length = x.size(1);
    const int blocks = (rows + WARPS - 1) / WARPS;
    argmin_rows_kernel<<<blocks, WARPS * 32>>>(x.data_ptr<float>(), out.data_ptr<int64_t>(), rows, length);
}
