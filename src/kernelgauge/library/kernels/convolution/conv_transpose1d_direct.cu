// Transposed 1-D convolution for few channels. A thread keeps a block of channels and positions in registers.
// A block takes outputs of one phase, which lie a stride apart. So they all skip the same taps.
// The counts of channels are those of one group.
#include <torch/extension.h>

constexpr int TAPS = KERNEL_W;
constexpr int PHASES = STRIDE_W;
constexpr int THREADS = 128, TILE_C = 16, OWN = 4, TILE_P = THREADS * OWN;

__global__ void __launch_bounds__(THREADS, 4) conv_transpose1d_kernel(
        const float* __restrict__ x, const float* __restrict__ weight, const float* __restrict__ bias,
        float* __restrict__ out, int groups, int in_channels, int out_channels,
        int in_w, int out_w) {
    __shared__ float filter[TAPS][TILE_C];
    const int in_size = in_w, out_size = out_w;
    const int steps_w = (out_w + STRIDE_W - 1) / STRIDE_W;
    const int position_tiles = (steps_w + TILE_P - 1) / TILE_P;
    const int channel_tiles = (out_channels + TILE_C - 1) / TILE_C;
    const int first_channel = blockIdx.x % channel_tiles * TILE_C;
    const int phase = blockIdx.x / channel_tiles % PHASES;
    const int phase_w = phase;
    const int first_position = blockIdx.x / channel_tiles / PHASES % position_tiles * TILE_P;
    const int64_t slab = blockIdx.x / channel_tiles / PHASES / position_tiles;  // one group of one image
    x += slab * in_channels * in_size;
    out += slab * out_channels * out_size;
#if GROUPED
    weight += slab % groups * in_channels * out_channels * TAPS;
    bias += slab % groups * out_channels;
#endif

    int origin_w[OWN];
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int position = first_position + j * THREADS + threadIdx.x;
        origin_w[j] = position;
    }
    float sums[TILE_C][OWN] = {};
    for (int c = 0; c < in_channels; ++c) {
        for (int element = threadIdx.x; element < TAPS * TILE_C; element += THREADS) {
            const int tap = element / TILE_C, channel = first_channel + element % TILE_C;
            filter[tap][element % TILE_C] =
                channel < out_channels ? weight[(c * out_channels + channel) * TAPS + tap] : 0.0f;
        }
        __syncthreads();
#pragma unroll 4
        for (int kw = 0; kw < KERNEL_W; ++kw) {
            const int reach_w = phase_w + PAD_W - kw * DILATION_W;
            if (reach_w % STRIDE_W != 0) continue;
            const int tap = kw;
#pragma unroll
            for (int j = 0; j < OWN; ++j) {
                const int iw = origin_w[j] + reach_w / STRIDE_W;
                const bool inside = iw >= 0 && iw < in_w;
                const float value = inside ? x[iw] : 0.0f;
#pragma unroll
                for (int i = 0; i < TILE_C; ++i) sums[i][j] += filter[tap][i] * value;
            }
        }
        __syncthreads();
        x += in_size;
    }

    int positions[OWN];
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int ow = origin_w[j] * STRIDE_W + phase_w;
        positions[j] = ow < out_w ? ow : -1;
    }
#pragma unroll
    for (int i = 0; i < TILE_C; ++i) {
        const int channel = first_channel + i;
        if (channel >= out_channels) return;
        const float shift = HAS_BIAS ? bias[channel] : 0.0f;
        float* plane = out + (int64_t)channel * out_size;
#pragma unroll
        for (int j = 0; j < OWN; ++j)
            if (positions[j] >= 0) plane[positions[j]] = sums[i][j] + shift;
    }
}

// x and out are [image, group, channel, ...].
void run(torch::Tensor x, torch::Tensor weight, torch::Tensor bias, torch::Tensor out) {
    const int groups = x.size(1), in_channels = x.size(2), out_channels = out.size(2);
    const int out_w = out.size(3);
    const int steps_w = (out_w + STRIDE_W - 1) / STRIDE_W;
    const int position_tiles = (steps_w + TILE_P - 1) / TILE_P;
    const int blocks = x.size(0) * groups * position_tiles * PHASES * ((out_channels + TILE_C - 1) / TILE_C);
    conv_transpose1d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(), out.data_ptr<float>(),
        groups, in_channels, out_channels, x.size(3), out_w);
}
