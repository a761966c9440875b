// c = a b + bias on tensor cores, as exact as float32: each operand is split into a high and a low TF32 part.
#include <mma.h>
#include <torch/extension.h>

using namespace nvcuda;

constexpr int THREADS = 128, TILE = 64;  // four warps, each with 2 x 2 fragments of the output
constexpr int TILE_K = 16, STEP = 8, PITCH = TILE_K + 4;

// A line is a row of a or a column of b. Neighbouring threads load along whichever axis is contiguous.
template <bool ALONG_K>
__device__ void load_tile(float (*tile)[PITCH], const float* matrix, int first, int lines, int k0, int k) {
#pragma unroll
    for (int pass = 0; pass < TILE * TILE_K / THREADS; ++pass) {
        const int element = pass * THREADS + threadIdx.x;
        const int line = ALONG_K ? element / TILE_K : element % TILE;
        const int step = ALONG_K ? element % TILE_K : element / TILE;
        const int index = first + line, depth = k0 + step;
        const int64_t at = ALONG_K ? (int64_t)index * k + depth : (int64_t)depth * lines + index;
        tile[line][step] = index < lines && depth < k ? matrix[at] : 0.0f;
    }
}

template <class Fragment>
__device__ void split(Fragment& high, Fragment& low) {
#pragma unroll
    for (int e = 0; e < high.num_elements; ++e) {
        const float whole = high.x[e];
        high.x[e] = wmma::__float_to_tf32(whole);
        low.x[e] = wmma::__float_to_tf32(whole - high.x[e]);
    }
}

__global__ void __launch_bounds__(THREADS, 3) gemm_kernel(
        const float* __restrict__ a, const float* __restrict__ b, const float* __restrict__ bias, float* __restrict__ c,
        int m, int n, int k) {
    __shared__ __align__(32) float a_tile[TILE][PITCH];
    __shared__ __align__(32) float b_tile[TILE][PITCH];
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
            wmma::fragment<wmma::matrix_a, 16, 16, STEP, wmma::precision::tf32, wmma::row_major> a_high[2], a_low[2];
            wmma::fragment<wmma::matrix_b, 16, 16, STEP, wmma::precision::tf32, wmma::col_major> b_high[2], b_low[2];
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                wmma::load_matrix_sync(a_high[i], &a_tile[warp_row + 16 * i][step], PITCH);
                wmma::load_matrix_sync(b_high[i], &b_tile[warp_column + 16 * i][step], PITCH);
                split(a_high[i], a_low[i]);
                split(b_high[i], b_low[i]);
            }
#pragma unroll
            for (int i = 0; i < 2; ++i)
#pragma unroll
                for (int j = 0; j < 2; ++j) {
                    // A tensor core truncates its sums, so the long one is kept outside it.
                    wmma::fragment<wmma::accumulator, 16, 16, STEP, float> part;
                    wmma::fill_fragment(part, 0.0f);
                    wmma::mma_sync(part, a_low[i], b_high[j], part);
                    wmma::mma_sync(part, a_high[i], b_low[j], part);
                    wmma::mma_sync(part, a_high[i], b_high[j], part);
#pragma unroll
                    for (int e = 0; e < part.num_elements; ++e) sums[i][j].x[e] += part.x[e];
                }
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
        if (row < m && column < n) c[(int64_t)row * n + column] = HAS_BIAS ? sum + bias[column] : sum;
    }
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor bias, torch::Tensor c) {
    const int m = a.size(1), k = a.size(2), n = b.size(2);
    const int blocks = a.size(0) * ((m + TILE - 1) / TILE) * ((n + TILE - 1) / TILE);
    gemm_kernel<<<blocks, THREADS>>>(
        a.data_ptr<float>(), b.data_ptr<float>(), bias.data_ptr<float>(), c.data_ptr<float>(), m, n, k);
}
