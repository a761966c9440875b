// Transposed 2-D convolution, a thread for each output. This suits depthwise filters.
// The counts of channels are those of one group.
#include <torch/extension.h>

constexpr int TAPS = KERNEL_H * KERNEL_W;
constexpr int TILE_P = 128, THREADS = TILE_P;

__global__ void conv_transpose2d_kernel(
        const float* __restrict__ x, const float* __restrict__ weight, const float* __restrict__ bias,
        float* __restrict__ out, int groups, int in_channels, int out_channels,
        int in_h, int in_w, int out_h, int out_w) {
#if DEPTHWISE
    in_channels = out_channels = 1;
#endif
    const int in_size = in_h * in_w, out_size = out_h * out_w;
    const int position_tiles = (out_size + TILE_P - 1) / TILE_P;
    const int first_position = blockIdx.x % position_tiles * TILE_P;
    const int channel = blockIdx.x / position_tiles % out_channels;
    const int64_t slab = blockIdx.x / position_tiles / out_channels;  // one group of one image
    x += slab * in_channels * in_size;
    out += slab * out_channels * out_size;
#if GROUPED
    weight += slab % groups * in_channels * out_channels * TAPS;
    bias += slab % groups * out_channels;
#endif

    const int position = first_position + threadIdx.x;
    if (position >= out_size) return;
    const int oh = position / out_w;
    const int ow = position % out_w;
    float sum = HAS_BIAS ? bias[channel] : 0.0f;
    for (int kh = 0; kh < KERNEL_H; ++kh) {
        const int reach_h = oh + PAD_H - kh * DILATION_H, ih = reach_h / STRIDE_H;
        if (reach_h % STRIDE_H != 0 || ih < 0 || ih >= in_h) continue;
        for (int kw = 0; kw < KERNEL_W; ++kw) {
            const int reach_w = ow + PAD_W - kw * DILATION_W, iw = reach_w / STRIDE_W;
            if (reach_w % STRIDE_W != 0 || iw < 0 || iw >= in_w) continue;
            const int at = ih * in_w + iw, tap = kh * KERNEL_W + kw;
            for (int c = 0; c < in_channels; ++c)
                sum += x[(int64_t)c * in_size + at] * weight[(c * out_channels + channel) * TAPS + tap];
        }
    }
    out[(int64_t)channel * out_size + position] = sum;
}

// x and out are [image, group, channel, ...].
void run(torch::Tensor x, torch::Tensor weight, torch::Tensor bias, torch::Tensor out) {
    const int groups = x.size(1), in_channels = x.size(2), out_channels = out.size(2);
    const int out_h = out.size(3), out_w = out.size(4);
    const int position_tiles = (out_h * out_w + TILE_P - 1) / TILE_P;
    const int blocks = x.size(0) * groups * position_tiles * out_channels;
    conv_transpose2d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(), out.data_ptr<float>(),
        groups, in_channels, out_channels, x.size(3), x.size(4), out_h, out_w);
}
