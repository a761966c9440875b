// 1-D convolution, a block to a stretch of one output channel. This suits depthwise filters.
// The counts of channels are those of one group.
#include <torch/extension.h>

constexpr int TAPS = KERNEL_W;
constexpr int THREADS = 128, OWN = 4, TILE_P = THREADS * OWN;

__global__ void conv1d_kernel(
        const float* __restrict__ x, const float* __restrict__ weight, const float* __restrict__ bias,
        float* __restrict__ out, int groups, int in_channels, int out_channels,
        int in_w, int out_w) {
#if DEPTHWISE
    in_channels = out_channels = 1;
#endif
    const int in_size = in_w, out_size = out_w;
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

    int origin_w[OWN];
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int position = min(first_position + j * THREADS + (int)threadIdx.x, out_size - 1);
        origin_w[j] = position * STRIDE_W - PAD_W;
    }
    float sums[OWN] = {};
    for (int c = 0; c < in_channels; ++c) {
        const float* filter = weight + (channel * in_channels + c) * TAPS;
#pragma unroll 4
        for (int kw = 0; kw < KERNEL_W; ++kw) {
            const float tap = filter[kw];
#pragma unroll
            for (int j = 0; j < OWN; ++j) {
                const int iw = origin_w[j] + kw * DILATION_W;
#if PAD_W
                const bool inside = iw >= 0 && iw < in_w;
                const float value = inside ? x[iw] : 0.0f;
#else
                const float value = x[iw];
#endif
                sums[j] += tap * value;
            }
        }
        x += in_size;
    }

#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int position = first_position + j * THREADS + threadIdx.x;
        if (position < out_size)
            out[(int64_t)channel * out_size + position] = HAS_BIAS ? sums[j] + bias[channel] : sums[j];
    }
}

// x and out are [image, group, channel, ...].
void run(torch::Tensor x, torch::Tensor weight, torch::Tensor bias, torch::Tensor out) {
    const int groups = x.size(1), in_channels = x.size(2), out_channels = out.size(2);
    const int out_w = out.size(3);
    const int position_tiles = (out_w + TILE_P - 1) / TILE_P;
    const int blocks = x.size(0) * groups * position_tiles * out_channels;
    conv1d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(), out.data_ptr<float>(),
        groups, in_channels, out_channels, x.size(3), out_w);
}
