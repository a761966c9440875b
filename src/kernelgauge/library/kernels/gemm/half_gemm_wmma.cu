// c = a b + bias in half precision on tensor cores, summed in float32.
#include <cuda_fp16.h>
#include <mma.h>
#include <torch/extension.h>

using namespace nvcuda;

constexpr int THREADS = 128, TILE = 64;  // four warps, each with 2 x 2 fragments of the output
constexpr int TILE_K = 32, STEP = 16, PITCH = TILE_K + 8;

// A line is a row of a or a column of b. Neighbouring threads load along whichever axis is contiguous.
template <bool ALONG_K>
__device__ void load_tile(half (*tile)[PITCH], const half* matrix, int first, int lines, int k0, int k) {
#pragma unroll
    for (int pass = 0; pass < TILE * TILE_K / THREADS; ++pass) {
        const int element = pass * THREADS + threadIdx.x;
        const int line = ALONG_K ? element / TILE_K : element % TILE;
        const int step = ALONG_K ? element % TILE_K : element / TILE;
        const int index = first + line, depth = k0 + step;
        const int64_t at = ALONG_K ? (int64_t)index * k + depth : (int64_t)depth * lines + index;
        tile[line][step] = index < lines && depth < k ? matrix[at] : __float2half(0.0f);
    }
}

__global__ void gemm_kernel(
        const half* __restrict__ a, const half* __restrict__ b, const half* __restrict__ bias, half* __restrict__ c,
        int m, int n, int k) {
    __shared__ __align__(32) half a_tile[TILE][PITCH];
    __shared__ __align__(32) half b_tile[TILE][PITCH];
    __shared__ __align__(32) float c_tile[TILE][TILE];
    const int warp = threadIdx.x / 32;
    const int warp_row = warp / 2 * 32, warp_column = warp % 2 * 32;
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

    wmma::fragment<wmma::accumulator, 16, 16, STEP, float> sums[2][2];
#pragma unroll
    for (int i = 0; i < 4; ++i) wmma::fill_fragment(sums[i / 2][i % 2], 0.0f);
    for (int k0 = 0; k0 < k; k0 += TILE_K) {
        load_tile<!TRANSPOSED_A>(a_tile, a, first_row, m, k0, k);
        load_tile<TRANSPOSED_B>(b_tile, b, first_column, n, k0, k);
        __syncthreads();
#pragma unroll 1
        for (int step = 0; step < TILE_K; step += STEP) {
            wmma::fragment<wmma::matrix_a, 16, 16, STEP, half, wmma::row_major> a_parts[2];
            wmma::fragment<wmma::matrix_b, 16, 16, STEP, half, wmma::col_major> b_parts[2];
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                wmma::load_matrix_sync(a_parts[i], &a_tile[warp_row + 16 * i][step], PITCH);
                wmma::load_matrix_sync(b_parts[i], &b_tile[warp_column + 16 * i][step], PITCH);
            }
#pragma unroll
            for (int i = 0; i < 2; ++i)
#pragma unroll
                for (int j = 0; j < 2; ++j) wmma::mma_sync(sums[i][j], a_parts[i], b_parts[j], sums[i][j]);
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < 2; ++i)
#pragma unroll
        for (int j = 0; j < 2; ++j) {
            float* corner = &c_tile[warp_row + 16 * i][warp_column + 16 * j];
            wmma::store_matrix_sync(corner, sums[i][j], TILE, wmma::mem_row_major);
        }
    __syncthreads();
    for (int element = threadIdx.x; element < TILE * TILE; element += THREADS) {
        const int row = first_row + element / TILE, column = first_column + element % TILE;
        const float sum = c_tile[element / TILE][element % TILE];
        if (row < m && column < n)
            c[(int64_t)row * n + column] = __float2half(HAS_BIAS ? sum + __half2float(bias[column]) : sum);
    }
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor bias, torch::Tensor c) {
    const int m = a.size(1), k = a.size(2), n = b.size(2);
    const int blocks = a.size(0) * ((m + TILE - 1) / TILE) * ((n + TILE - 1) / TILE);
    gemm_kernel<<<blocks, THREADS>>>(
        (const half*)a.data_ptr<at::Half>(), (const half*)b.data_ptr<at::Half>(),
        (const half*)bias.data_ptr<at::Half>(), (half*)c.data_ptr<at::Half>(), m, n, k);
}
