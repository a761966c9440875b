// Transposed 1-D convolution for few channels. A thread keeps a block of channels and positions in registers.
// A block takes outputs of one phase, which lie a stride apart. So they all skip the same taps.
// The counts of channels are those of one group. The weight's axes are the filter's, then input and output channels.
#include <torch/extension.h>

constexpr int PHASES = STRIDE_W;
constexpr int THREADS = 128, TILE_C = 16, OWN = 4, TILE_P = THREADS * OWN, TILE_K = THREADS / TILE_C;

__global__ void __launch_bounds__(THREADS, 3) conv_transpose1d_kernel(
        const float* __restrict__ x, const float* __restrict__ weight, const float* __restrict__ bias,
        float* __restrict__ out, int groups, int in_channels, int out_channels,
        int in_w, int out_w) {
    __shared__ float weight_tile[TILE_K][TILE_C];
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
    weight += slab % groups * in_channels * out_channels;
    bias += slab % groups * out_channels;
#endif

    int origin_w[OWN];
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int position = first_position + j * THREADS + threadIdx.x;
        origin_w[j] = position;
    }
    const int tap_size = GROUPED ? groups * in_channels * out_channels : in_channels * out_channels;
    const int row = threadIdx.x / TILE_C, column = threadIdx.x % TILE_C;
    float sums[TILE_C][OWN] = {};
    for (int c0 = 0; c0 < in_channels; c0 += TILE_K) {
        const int count = min(TILE_K, in_channels - c0);
#pragma unroll 1
        for (int kw = 0; kw < KERNEL_W; ++kw) {
            const int reach_w = phase_w + PAD_W - kw * DILATION_W;
            if (reach_w % STRIDE_W != 0) continue;
            const float* filter = weight + kw * tap_size;
            if (row < count && first_channel + column < out_channels)
                weight_tile[row][column] = filter[(c0 + row) * out_channels + first_channel + column];
            int offsets[OWN];
#pragma unroll
            for (int j = 0; j < OWN; ++j) {
                const int iw = origin_w[j] + reach_w / STRIDE_W;
                const bool inside = iw >= 0 && iw < in_w;
                offsets[j] = inside ? iw : -1;
            }
            __syncthreads();
#pragma unroll 4
            for (int step = 0; step < count; ++step) {
                const float* plane = x + (int64_t)(c0 + step) * in_size;
#pragma unroll
                for (int j = 0; j < OWN; ++j) {
                    const float value = offsets[j] >= 0 ? plane[offsets[j]] : 0.0f;
#pragma unroll
                    for (int i = 0; i < TILE_C; ++i) sums[i][j] += weight_tile[step][i] * value;
                }
            }
            __syncthreads();
        }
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
