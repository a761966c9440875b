// Transposed 3-D convolution as an implicit GEMM: output channels by positions, with tiles in shared memory.
// A block takes outputs of one phase, which lie a stride apart. So they all skip the same taps.
// The counts of channels are those of one group. The weight's axes are the filter's, then input and output channels.
#include <torch/extension.h>

constexpr int PHASES = STRIDE_D * STRIDE_H * STRIDE_W;
constexpr int OWN = 8;  // a thread has OWN channels at OWN positions
constexpr int THREADS = 256, TILE_C = THREADS / 32 * OWN, TILE_P = 32 * OWN, TILE_K = 16;

__global__ void __launch_bounds__(THREADS, 2) conv_transpose3d_kernel(
        const float* __restrict__ x, const float* __restrict__ weight, const float* __restrict__ bias,
        float* __restrict__ out, int groups, int in_channels, int out_channels,
        int in_d, int in_h, int in_w, int out_d, int out_h, int out_w) {
    __shared__ float weight_tile[TILE_K][TILE_C];
    __shared__ float x_tile[TILE_K][TILE_P];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int in_size = in_d * in_h * in_w, out_size = out_d * out_h * out_w;
    const int steps_d = (out_d + STRIDE_D - 1) / STRIDE_D;
    const int steps_h = (out_h + STRIDE_H - 1) / STRIDE_H;
    const int steps_w = (out_w + STRIDE_W - 1) / STRIDE_W;
    const int position_tiles = (steps_d * steps_h * steps_w + TILE_P - 1) / TILE_P;
    const int channel_tiles = (out_channels + TILE_C - 1) / TILE_C;
    const int first_channel = blockIdx.x % channel_tiles * TILE_C;
    const int phase = blockIdx.x / channel_tiles % PHASES;
    const int phase_d = phase / STRIDE_W / STRIDE_H;
    const int phase_h = phase / STRIDE_W % STRIDE_H;
    const int phase_w = phase % STRIDE_W;
    const int first_position = blockIdx.x / channel_tiles / PHASES % position_tiles * TILE_P;
    const int64_t slab = blockIdx.x / channel_tiles / PHASES / position_tiles;  // one group of one image
    x += slab * in_channels * in_size;
    out += slab * out_channels * out_size;
#if GROUPED
    weight += slab % groups * in_channels * out_channels;
    bias += slab % groups * out_channels;
#endif

    const int gathered = first_position + threadIdx.x;
    const int origin_d = gathered / steps_w / steps_h;
    const int origin_h = gathered / steps_w % steps_h;
    const int origin_w = gathered % steps_w;
    const int tap_size = GROUPED ? groups * in_channels * out_channels : in_channels * out_channels;
    float sums[OWN][OWN] = {};
    for (int c0 = 0; c0 < in_channels; c0 += TILE_K) {
#pragma unroll 1
        for (int kd = 0; kd < KERNEL_D; ++kd) {
            const int reach_d = phase_d + PAD_D - kd * DILATION_D;
            if (reach_d % STRIDE_D != 0) continue;
            const int id = origin_d + reach_d / STRIDE_D;
#pragma unroll 1
            for (int kh = 0; kh < KERNEL_H; ++kh) {
                const int reach_h = phase_h + PAD_H - kh * DILATION_H;
                if (reach_h % STRIDE_H != 0) continue;
                const int ih = origin_h + reach_h / STRIDE_H;
#pragma unroll 1
                for (int kw = 0; kw < KERNEL_W; ++kw) {
                    const int reach_w = phase_w + PAD_W - kw * DILATION_W;
                    if (reach_w % STRIDE_W != 0) continue;
                    const int iw = origin_w + reach_w / STRIDE_W;
                    const bool inside = id >= 0 && id < in_d && ih >= 0 && ih < in_h && iw >= 0 && iw < in_w;
                    const float* source = x + (int64_t)c0 * in_size + ((id * in_h + ih) * in_w + iw);
                    const float* filter = weight + ((kd * KERNEL_H + kh) * KERNEL_W + kw) * tap_size;
#pragma unroll
                    for (int step = 0; step < TILE_K; ++step) {
                        x_tile[step][threadIdx.x] = inside && c0 + step < in_channels ? *source : 0.0f;
                        source += in_size;
                    }
#pragma unroll
                    for (int pass = 0; pass < TILE_C * TILE_K / THREADS; ++pass) {
                        const int element = pass * THREADS + threadIdx.x;
                        const int c = c0 + element / TILE_C, channel = first_channel + element % TILE_C;
                        weight_tile[element / TILE_C][element % TILE_C] =
                            c < in_channels && channel < out_channels ? filter[c * out_channels + channel] : 0.0f;
                    }
                    __syncthreads();
#pragma unroll 2
                    for (int step = 0; step < TILE_K; ++step)
#pragma unroll
                        for (int i = 0; i < OWN; ++i)
#pragma unroll
                            for (int j = 0; j < OWN; ++j)
                                sums[i][j] += weight_tile[step][warp * OWN + i] * x_tile[step][lane + 32 * j];
                    __syncthreads();
                }
            }
        }
    }

    int positions[OWN];
#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int step = first_position + lane + 32 * j;
        const int od = step / steps_w / steps_h * STRIDE_D + phase_d;
        const int oh = step / steps_w % steps_h * STRIDE_H + phase_h;
        const int ow = step % steps_w * STRIDE_W + phase_w;
        positions[j] = od < out_d && oh < out_h && ow < out_w ? (od * out_h + oh) * out_w + ow : -1;
    }
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
        const int channel = first_channel + warp * OWN + i;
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
    const int out_d = out.size(3), out_h = out.size(4), out_w = out.size(5);
    const int steps_d = (out_d + STRIDE_D - 1) / STRIDE_D;
    const int steps_h = (out_h + STRIDE_H - 1) / STRIDE_H;
    const int steps_w = (out_w + STRIDE_W - 1) / STRIDE_W;
    const int position_tiles = (steps_d * steps_h * steps_w + TILE_P - 1) / TILE_P;
    const int blocks = x.size(0) * groups * position_tiles * PHASES * ((out_channels + TILE_C - 1) / TILE_C);
    conv_transpose3d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(), out.data_ptr<float>(),
        groups, in_channels, out_channels, x.size(3), x.size(4), x.size(5), out_d, out_h, out_w);
}
