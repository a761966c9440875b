// Adaptive average pooling in two dimensions, a thread for each result.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void adaptive_avg_pool2d_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t n, int height,
                                           int width, int out_height, int out_width) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const int out_size = out_height * out_width;
    const int64_t plane = i / out_size;
    const int place = i % out_size;
    const int out_h = place / out_width, out_w = place % out_width;
    x += plane * height * width;
    const int start_h = (int64_t)out_h * height / out_height;
    const int end_h = ((int64_t)(out_h + 1) * height + out_height - 1) / out_height;
    const int start_w = (int64_t)out_w * width / out_width;
    const int end_w = ((int64_t)(out_w + 1) * width + out_width - 1) / out_width;

    float sum = 0.0f;
    for (int h = start_h; h < end_h; ++h) {
        for (int w = start_w; w < end_w; ++w) {
            sum += x[h * width + w];
        }
    }
    out[i] = sum / ((end_h - start_h) * (end_w - start_w));
}

void run(torch::Tensor x, torch::Tensor out) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    adaptive_avg_pool2d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), n, x.size(1), x.size(2), out.size(1), out.size(2));
}
