// The upper triangle of each matrix.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void triu_kernel(const float* x, float* out, int64_t n, int64_t rows, int64_t columns) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float v = x[i];
        const int64_t line = i / columns, column = i % columns;
        const int64_t row = IS_BATCHED ? line % rows : line;
        out[i] = column >= row + DIAGONAL_OFFSET ? v : 0.0f;
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    triu_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), n, x.size(-2), x.size(-1));
}
