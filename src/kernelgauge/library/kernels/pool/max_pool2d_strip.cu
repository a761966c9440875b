// Max pooling in two dimensions. A thread takes a strip of results, one under another, whose windows share rows.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int STRIP = 4;
constexpr int STRIP_ROWS = (STRIP - 1) * STRIDE_H + (WINDOW_H - 1) * DILATION_H + 1;

__global__ void max_pool2d_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t planes, int height,
                                  int width, int out_height, int out_width, int strips) {
    const int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t plane = thread / (strips * out_width);
    const int place = thread % (strips * out_width);
    if (plane >= planes) return;
    const int first_h = place / out_width * STRIP, out_w = place % out_width;
    const int start_h = first_h * STRIDE_H - PADDING_H, start_w = out_w * STRIDE_W - PADDING_W;
    x += plane * height * width;
    out += plane * out_height * out_width;

    float row_best[STRIP_ROWS];
#pragma unroll
    for (int row = 0; row < STRIP_ROWS; ++row) {
        const int h = start_h + row;
        row_best[row] = -INFINITY;
        for (int kw = 0; kw < WINDOW_W; ++kw) {
            const int w = start_w + kw * DILATION_W;
            const bool outside = h >= height || (OVERHANGS && (h < 0 || w < 0 || w >= width));
            row_best[row] = fmaxf(row_best[row], outside ? -INFINITY : x[h * width + w]);
        }
    }
#pragma unroll
    for (int item = 0; item < STRIP; ++item) {
        float best = -INFINITY;
        for (int kh = 0; kh < WINDOW_H; ++kh) best = fmaxf(best, row_best[item * STRIDE_H + kh * DILATION_H]);
        if (first_h + item < out_height) out[(first_h + item) * out_width + out_w] = best;
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t planes = x.size(0);
    const int out_height = out.size(1), out_width = out.size(2);
    const int strips = (out_height + STRIP - 1) / STRIP;
    const int blocks = (planes * strips * out_width + THREADS - 1) / THREADS;
    max_pool2d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), planes, x.size(1), x.size(2), out_height, out_width, strips);
}
