// c = a b + bias for few outputs and a long sum. Each block takes a chunk of k, and adds its share atomically.
#include <torch/extension.h>

constexpr int SIDE = 16, OWN = 4;  // the block is SIDE x SIDE threads, each with OWN x OWN outputs
constexpr int THREADS = SIDE * SIDE, TILE = SIDE * OWN, TILE_K = 16, CHUNK = 512;
constexpr int PADDING = 4;  // against bank conflicts

// A line is a row of a or a column of b. Neighbouring threads load along whichever axis is contiguous.
template <bool ALONG_K>
__device__ void load_tile(float (*tile)[TILE + PADDING], const float* matrix, int first, int lines, int k0, int k) {
#pragma unroll
    for (int pass = 0; pass < TILE * TILE_K / THREADS; ++pass) {
        const int element = pass * THREADS + threadIdx.x;
        const int line = ALONG_K ? element / TILE_K : element % TILE;
        const int step = ALONG_K ? element % TILE_K : element / TILE;
        const int index = first + line, depth = k0 + step;
        const int64_t at = ALONG_K ? (int64_t)index * k + depth : (int64_t)depth * lines + index;
        tile[step][line] = index < lines && depth < k ? matrix[at] : 0.0f;
    }
}

__global__ void __launch_bounds__(THREADS, 4) gemm_kernel(
        const float* __restrict__ a, const float* __restrict__ b, const float* __restrict__ bias, float* __restrict__ c,
        int m, int n, int k, int tiles) {
    __shared__ float a_tile[TILE_K][TILE + PADDING];
    __shared__ float b_tile[TILE_K][TILE + PADDING];
    const int tx = threadIdx.x % SIDE, ty = threadIdx.x / SIDE;
    const int tile = blockIdx.x % tiles, begin = blockIdx.x / tiles * CHUNK;
    const int tiles_n = (n + TILE - 1) / TILE, tiles_m = (m + TILE - 1) / TILE;
    const int first_column = tile % tiles_n * TILE;
#if BATCHED
    const int first_row = tile / tiles_n % tiles_m * TILE;
    const int64_t batch = tile / tiles_n / tiles_m;
    a += batch * m * k;
    b += batch * k * n;
    c += batch * m * n;
#else
    const int first_row = tile / tiles_n * TILE;
#endif

    float sums[OWN][OWN] = {};
    for (int k0 = begin; k0 < min(begin + CHUNK, k); k0 += TILE_K) {
        load_tile<!TRANSPOSED_A>(a_tile, a, first_row, m, k0, k);
        load_tile<TRANSPOSED_B>(b_tile, b, first_column, n, k0, k);
        __syncthreads();
#pragma unroll 8
        for (int step = 0; step < TILE_K; ++step)
#pragma unroll
            for (int i = 0; i < OWN; ++i)
#pragma unroll
                for (int j = 0; j < OWN; ++j)
                    sums[i][j] += a_tile[step][ty * OWN + i] * b_tile[step][tx * OWN + j];
        __syncthreads();
    }

#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int column = first_column + tx * OWN + j;
        if (column >= n) return;
        const float shift = HAS_BIAS && begin == 0 ? bias[column] : 0.0f;
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            const int row = first_row + ty * OWN + i;
            if (row < m) atomicAdd(&c[(int64_t)row * n + column], sums[i][j] + shift);
        }
    }
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor bias, torch::Tensor c) {
    const int m = a.size(1), k = a.size(2), n = b.size(2);
    const int tiles = a.size(0) * ((m + TILE - 1) / TILE) * ((n + TILE - 1) / TILE);
    const int blocks = tiles * ((k + CHUNK - 1) / CHUNK);
    cudaMemsetAsync(c.data_ptr<float>(), 0, c.numel() * sizeof(float));
    gemm_kernel<<<blocks, THREADS>>>(
        a.data_ptr<float>(), b.data_ptr<float>(), bias.data_ptr<float>(), c.data_ptr<float>(), m, n, k, tiles);
}
