// c = a b + bias, double-buffered: the next tiles are fetched into registers while the current ones are multiplied.
#include <torch/extension.h>

constexpr int SIDE = 16, OWN = 8;  // the block is SIDE x SIDE threads, each with OWN x OWN outputs
constexpr int THREADS = SIDE * SIDE, TILE = SIDE * OWN, TILE_K = 8;
constexpr int PADDING = 4;  // against bank conflicts
constexpr int LOADS = TILE * TILE_K / THREADS;

// A line is a row of a or a column of b. Neighbouring threads load along whichever axis is contiguous.
template <bool ALONG_K>
__device__ void fetch(float* fetched, const float* matrix, int first, int lines, int k0, int k) {
    int index = first + (ALONG_K ? threadIdx.x / TILE_K : threadIdx.x % TILE);
    int depth = k0 + (ALONG_K ? threadIdx.x % TILE_K : threadIdx.x / TILE);
    const float* source = matrix + (ALONG_K ? (int64_t)index * k + depth : (int64_t)depth * lines + index);
#pragma unroll
    for (int pass = 0; pass < LOADS; ++pass) {
        fetched[pass] = index < lines && depth < k ? *source : 0.0f;
        if (ALONG_K) index += THREADS / TILE_K;
        else depth += THREADS / TILE;
        source += ALONG_K ? (int64_t)k * (THREADS / TILE_K) : (int64_t)lines * (THREADS / TILE);
    }
}

__global__ void __launch_bounds__(THREADS, 2) gemm_kernel(
        const float* __restrict__ a, const float* __restrict__ b, const float* __restrict__ bias, float* __restrict__ c,
        int m, int n, int k) {
    __shared__ float a_tiles[2][TILE_K][TILE + PADDING];
    __shared__ float b_tiles[2][TILE_K][TILE + PADDING];
    const int tx = threadIdx.x % SIDE, ty = threadIdx.x / SIDE;
    const int tiles_n = (n + TILE - 1) / TILE, tiles_m = (m + TILE - 1) / TILE;
    const int first_column = blockIdx.x % tiles_n * TILE;
#if BATCHED
    const int first_row = blockIdx.x / tiles_n % tiles_m * TILE;
    const int64_t batch = blockIdx.x / tiles_n / tiles_m;
    a += batch * m * k;
    b += batch * k * n;
    c += batch * m * n;
#else
    const int first_row = blockIdx.x / tiles_n * TILE;
#endif

    float sums[OWN][OWN] = {};
    float a_next[LOADS], b_next[LOADS];
    fetch<!TRANSPOSED_A>(a_next, a, first_row, m, 0, k);
    fetch<TRANSPOSED_B>(b_next, b, first_column, n, 0, k);
    int stage = 0;
    for (int k0 = 0; k0 < k; k0 += TILE_K) {
#pragma unroll
        for (int pass = 0; pass < LOADS; ++pass) {
            const int element = pass * THREADS + threadIdx.x;
            if (TRANSPOSED_A) a_tiles[stage][element / TILE][element % TILE] = a_next[pass];
            else a_tiles[stage][element % TILE_K][element / TILE_K] = a_next[pass];
            if (TRANSPOSED_B) b_tiles[stage][element % TILE_K][element / TILE_K] = b_next[pass];
            else b_tiles[stage][element / TILE][element % TILE] = b_next[pass];
        }
        __syncthreads();  // the only one: a warp that runs ahead writes the other stage
        fetch<!TRANSPOSED_A>(a_next, a, first_row, m, k0 + TILE_K, k);
        fetch<TRANSPOSED_B>(b_next, b, first_column, n, k0 + TILE_K, k);
#pragma unroll 2
        for (int step = 0; step < TILE_K; ++step)
#pragma unroll
            for (int i = 0; i < OWN; ++i)
#pragma unroll
                for (int j = 0; j < OWN; ++j)
                    sums[i][j] += a_tiles[stage][step][ty * OWN + i] * b_tiles[stage][step][tx + j * SIDE];
        stage ^= 1;
    }

#pragma unroll
    for (int j = 0; j < OWN; ++j) {
        const int column = first_column + tx + j * SIDE;
        if (column >= n) return;
        const float shift = HAS_BIAS ? bias[column] : 0.0f;
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            const int row = first_row + ty * OWN + i;
            if (row < m) c[(int64_t)row * n + column] = sums[i][j] + shift;
        }
    }
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor bias, torch::Tensor c) {
    const int m = a.size(1), k = a.size(2), n = b.size(2);
    const int blocks = a.size(0) * ((m + TILE - 1) / TILE) * ((n + TILE - 1) / TILE);
    gemm_kernel<<<blocks, THREADS>>>(
        a.data_ptr<float>(), b.data_ptr<float>(), bias.data_ptr<float>(), c.data_ptr<float>(), m, n, k);
}
