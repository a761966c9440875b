// 3-D convolution, a block to a stretch of one output channel. This suits depthwise filters.
// The counts of channels are those of one group.
#include <torch/extension.h>

constexpr int TAPS = KERNEL_D * KERNEL_H * KERNEL_W;
constexpr int THREADS = 128, OWN = 4, TILE_P = THREADS * OWN;

__global__ void conv3d_kernel(
        const float* __restrict__ x, const float* __restrict__ weight, const float* __restrict__ bias,
        float* __restrict__ out, int groups, int in_channels, int out_channels,
        int in_d, int in_h, int in_w, int out_d, int out_h, int out_w) {
#if DEPTHWISE
    in_channels = out_channels = 1;
#endif
    const int in_size = in_d * in_h * in_w, out_size = out_d * out_h * out_w;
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

    int origin_d[OWN], origin_h[OWN], origin_w[OWN];
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int position = min(first_position + j * THREADS + (int)threadIdx.x, out_size - 1);
        origin_d[j] = position / out_w / out_h * STRIDE_D - PAD_D;
        origin_h[j] = position / out_w % out_h * STRIDE_H - PAD_H;
        origin_w[j] = position % out_w * STRIDE_W - PAD_W;
    }
    float sums[OWN] = {};
    for (int c = 0; c < in_channels; ++c) {
        const float* filter = weight + (channel * in_channels + c) * TAPS;
#pragma unroll 1
        for (int kd = 0; kd < KERNEL_D; ++kd) {
#pragma unroll 1
            for (int kh = 0; kh < KERNEL_H; ++kh) {
#pragma unroll 4
                for (int kw = 0; kw < KERNEL_W; ++kw) {
                    const float tap = filter[(kd * KERNEL_H + kh) * KERNEL_W + kw];
#pragma unroll
                    for (int j = 0; j < OWN; ++j) {
                        const int id = origin_d[j] + kd * DILATION_D;
                        const int ih = origin_h[j] + kh * DILATION_H;
                        const int iw = origin_w[j] + kw * DILATION_W;
#if PAD_D || PAD_H || PAD_W
                        const bool inside = id >= 0 && id < in_d && ih >= 0 && ih < in_h && iw >= 0 && iw < in_w;
                        const float value = inside ? x[(id * in_h + ih) * in_w + iw] : 0.0f;
#else
                        const float value = x[(id * in_h + ih) * in_w + iw];
#endif
                        sums[j] += tap * value;
                    }
                }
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
    const int out_d = out.size(3), out_h = out.size(4), out_w = out.size(5);
    const int position_tiles = (out_d * out_h * out_w + TILE_P - 1) / TILE_P;
    const int blocks = x.size(0) * groups * position_tiles * out_channels;
    conv3d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(), out.data_ptr<float>(),
        groups, in_channels, out_channels, x.size(3), x.size(4), x.size(5), out_d, out_h, out_w);
}
