// Where the greatest element lies along the middle of three axes, a thread for each result.
#include <torch/extension.h>

constexpr int THREADS = 256;

// As in PyTorch, a NaN beats any number, and the first of equals wins.
__device__ __forceinline__ bool beats(float a, float b) { return a > b || (isnan(a) && !isnan(b)); }

__global__ void argmax_columns_kernel(const float* __restrict__ x, int64_t* __restrict__ out, int64_t columns,
                                      int64_t length, int64_t inner) {
    const int64_t column = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns) return;
    const int64_t start = column / inner * length * inner + column % inner;

    float best = x[start];
    int64_t place = 0;
#pragma unroll 8
    for (int64_t i = 1; i < length; ++i) {
        const float v = x[start + i * inner];
        if (beats(v, best)) {
            best = v;
            place = i;
        }
    }
    out[column] = place;
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t length = x.size(1), inner = x.size(2), columns = x.size(0) * inner;
    const int blocks = (columns + THREADS - 1) / THREADS;
    argmax_columns_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<int64_t>(), columns, length, inner);
}
