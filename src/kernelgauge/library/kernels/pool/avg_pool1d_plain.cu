// Average pooling in one dimension.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int ITEMS = 4;

// `lanes` threads share a row, and each takes every `lanes`-th result of it.
__global__ void avg_pool1d_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t rows, int width,
                                  int out_width, int lanes) {
    const int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t row = thread / lanes;
    const int lane = thread % lanes;
    if (row >= rows) return;
    x += row * width;
    out += row * out_width;

    float results[ITEMS];
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        // Past the row's end the last window is read again, so that no branch holds back the loads.
        const int start = min(lane + item * lanes, out_width - 1) * STRIDE_W - PADDING_W;
        float sum = 0.0f;
        for (int k = 0; k < WINDOW_W; ++k) {
            const int w = start + k;
            sum += OVERHANGS && (w < 0 || w >= width) ? 0.0f : x[w];
        }
        const int inside = min(start + WINDOW_W, width) - max(start, 0);
        const int padded = CEIL_MODE ? min(WINDOW_W, width + PADDING_W - start) : WINDOW_W;
        results[item] = sum / (COUNTS_PADDING ? padded : inside);
    }
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const int out_w = lane + item * lanes;
        if (out_w < out_width) out[out_w] = results[item];
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t rows = x.size(0);
    const int width = x.size(1), out_width = out.size(1);
    const int lanes = (out_width + ITEMS - 1) / ITEMS;
    const int blocks = (rows * lanes + THREADS - 1) / THREADS;
    avg_pool1d_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), rows, width, out_width, lanes);
}
