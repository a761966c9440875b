// A value wherever the mask is set. The mask may repeat along the leading axes.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void masked_fill_kernel(const float* x, const bool* mask, float* out, int64_t n, int64_t period,
                                   float value) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const float v = x[i];
        out[i] = mask[MASK_REPEATS ? i % period : i] ? value : v;
    }
}

void run(torch::Tensor x, torch::Tensor mask, torch::Tensor out, float value) {
    const int64_t n = out.numel();
    const int blocks = (n + THREADS - 1) / THREADS;
    masked_fill_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), mask.data_ptr<bool>(), out.data_ptr<float>(), n, mask.numel(), value);
}
