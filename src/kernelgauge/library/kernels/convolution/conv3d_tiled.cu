// 3-D convolution as an implicit GEMM: output channels by positions, with tiles in shared memory.
// The counts of channels are those of one group.
#include <torch/extension.h>

constexpr int TAPS = KERNEL_D * KERNEL_H * KERNEL_W;
constexpr int OWN = 8;  // a thread has OWN channels at OWN positions
constexpr int THREADS = 256, TILE_C = THREADS / 32 * OWN, TILE_P = 32 * OWN, TILE_K = 8;

__global__ void __launch_bounds__(THREADS, 2) conv3d_kernel(
        const float* __restrict__ x, const float* __restrict__ weight, const float* __restrict__ bias,
        float* __restrict__ out, int groups, int in_channels, int out_channels,
        int in_d, int in_h, int in_w, int out_d, int out_h, int out_w) {
    __shared__ float weight_tile[TILE_K][TILE_C + 4];  // padded against bank conflicts
    __shared__ float x_tile[TILE_K][TILE_P];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int in_size = in_d * in_h * in_w, out_size = out_d * out_h * out_w;
    const int position_tiles = (out_size + TILE_P - 1) / TILE_P;
    const int channel_tiles = (out_channels + TILE_C - 1) / TILE_C;
    const int first_channel = blockIdx.x % channel_tiles * TILE_C;
    const int first_position = blockIdx.x / channel_tiles % position_tiles * TILE_P;
    const int64_t slab = blockIdx.x / channel_tiles / position_tiles;  // one group of one image
    x += slab * in_channels * in_size;
    out += slab * out_channels * out_size;
#if GROUPED
    weight += slab % groups * in_channels * out_channels * TAPS;
    bias += slab % groups * out_channels;
#endif

    const int gathered = min(first_position + (int)threadIdx.x, out_size - 1);
    const int origin_d = gathered / out_w / out_h * STRIDE_D - PAD_D;
    const int origin_h = gathered / out_w % out_h * STRIDE_H - PAD_H;
    const int origin_w = gathered % out_w * STRIDE_W - PAD_W;
    const int depth = in_channels * TAPS;
    float sums[OWN][OWN] = {};
    for (int k0 = 0; k0 < depth; k0 += TILE_K) {
        float values[TILE_K];
#pragma unroll
        for (int step = 0; step < TILE_K; ++step) {
            const int c = (k0 + step) / TAPS, tap = (k0 + step) % TAPS;
            const int id = origin_d + tap / KERNEL_W / KERNEL_H * DILATION_D;
            const int ih = origin_h + tap / KERNEL_W % KERNEL_H * DILATION_H;
            const int iw = origin_w + tap % KERNEL_W * DILATION_W;
            bool inside = c < in_channels;
#if PAD_D || PAD_H || PAD_W
            inside &= id >= 0 && id < in_d && ih >= 0 && ih < in_h && iw >= 0 && iw < in_w;
#endif
            values[step] = inside ? x[(int64_t)c * in_size + ((id * in_h + ih) * in_w + iw)] : 0.0f;
        }
#pragma unroll
        for (int pass = 0; pass < TILE_C * TILE_K / THREADS; ++pass) {
            const int element = pass * THREADS + threadIdx.x;
            const int channel = first_channel + element / TILE_K, k = k0 + element % TILE_K;
            weight_tile[element % TILE_K][element / TILE_K] =
                channel < out_channels && k < depth ? weight[channel * depth + k] : 0.0f;
        }
#pragma unroll
        for (int step = 0; step < TILE_K; ++step) x_tile[step][threadIdx.x] = values[step];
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

#pragma unroll
    for (int i = 0; i < OWN; ++i) {
        const int channel = first_channel + warp * OWN + i;
        if (channel >= out_channels) return;
        const float shift = HAS_BIAS ? bias[channel] : 0.0f;
        float* plane = out + (int64_t)channel * out_size;
#pragma unroll
        for (int j = 0; j < OWN; ++j) {
            const int position = first_position + lane + 32 * j;
            if (position < out_size) plane[position] = sums[i][j] + shift;
        }
    }
}

// x and out are [image, group, channel, ...].
void run(torch::Tensor x, torch::Tensor weight, torch::Tensor bias, torch::Tensor out) {
    const int groups = x.size(1), in_channels = x.size(2), out_channels = out.size(2);
    const int out_d = out.size(3), out_h = out.size(4), out_w = out.size(5);
    const int position_tiles = (out_d * out_h * out_w + TILE_P - 1) / TILE_P;
    const int blocks = x.size(0) * groups * position_tiles * ((out_channels + TILE_C - 1) / TILE_C);
    conv3d_kernel<<<blocks, THREADS>>>(
        x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(), out.data_ptr<float>(),
        groups, in_channels, out_channels, x.size(3), x.size(4), x.size(5), out_d, out_h, out_w);
}
