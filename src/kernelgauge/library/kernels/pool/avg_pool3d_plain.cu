// Average pooling in three dimensions, a thread for each result.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void avg_pool3d_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t n, int depth,
                                  int height, int width, int out_depth, int out_height, int out_width) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const int out_size = out_depth * out_height * out_width;
    const int64_t plane = i / out_size;
    const int place = i % out_size;
    const int out_d = place / (out_height * out_width), out_h = place / out_width % out_height;
    const int out_w = place % out_width;
    x += plane * depth * height * width;
    const int start_d = out_d * STRIDE_D - PADDING_D;
    const int start_h = out_h * STRIDE_H - PADDING_H;
    const int start_w = out_w * STRIDE_W - PADDING_W;

    float sum = 0.0f;
    int inside = 0;
    for (int kd = 0; kd < WINDOW_D; ++kd) {
        const int d = start_d + kd;
        if (OVERHANGS && (d < 0 || d >= depth)) continue;
        for (int kh = 0; kh < WINDOW_H; ++kh) {
            const int h = start_h + kh;
            if (OVERHANGS && (h < 0 || h >= height)) continue;
            for (int kw = 0; kw < WINDOW_W; ++kw) {
                const int w = start_w + kw;
                if (OVERHANGS && (w < 0 || w >= width)) continue;
                sum += x[(d * height + h) * width + w];
                ++inside;
            }
        }
    }
    int padded = 1;
    padded *= CEIL_MODE ? min(WINDOW_D, depth + PADDING_D - start_d) : WINDOW_D;
    padded *= CEIL_MODE ? min(WINDOW_H, height + PADDING_H - start_h) : WINDOW_H;
    padded *= CEIL_MODE ? min(WINDOW_W, width + PADDING_W - start_w) : WINDOW_W;
    out[i] = sum / (COUNTS_PADDING ? padded : inside);
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    avg_pool3d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), n, x.size(1), x.size(2), x.size(3), out.size(1), out.size(2),
        out.size(3));
}
