// Max pooling in two dimensions, a thread for each result.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void max_pool2d_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t n, int height,
                                  int width, int out_height, int out_width) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const int out_size = out_height * out_width;
    const int64_t plane = i / out_size;
    const int place = i % out_size;
    const int out_h = place / out_width, out_w = place % out_width;
    x += plane * height * width;
    const int start_h = out_h * STRIDE_H - PADDING_H;
    const int start_w = out_w * STRIDE_W - PADDING_W;

    float best = -INFINITY;
    for (int kh = 0; kh < WINDOW_H; ++kh) {
        const int h = start_h + kh * DILATION_H;
        if (OVERHANGS && (h < 0 || h >= height)) continue;
        for (int kw = 0; kw < WINDOW_W; ++kw) {
            const int w = start_w + kw * DILATION_W;
            if (OVERHANGS && (w < 0 || w >= width)) continue;
            best = fmaxf(best, x[h * width + w]);
        }
    }
    out[i] = best;
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    max_pool2d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), n, x.size(1), x.size(2), out.size(1), out.size(2));
}
