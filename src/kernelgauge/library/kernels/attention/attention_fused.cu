// softmax(scale q k' + mask) v with an online softmax, so that the scores never leave the block.
// A block has TILE queries and TILE columns of the values. Sixteen neighbouring lanes share OWN queries.
#include <cfloat>
#include <torch/extension.h>

constexpr int SIDE = 16, OWN = 4, THREADS = SIDE * SIDE, TILE = SIDE * OWN, TILE_D = 16;
#if BOOLEAN_MASK
using mask_t = bool;
#else
using mask_t = float;
#endif

__global__ void __launch_bounds__(THREADS, 2) attention_kernel(
        const float* __restrict__ q, const float* __restrict__ k, const float* __restrict__ v,
        const mask_t* __restrict__ mask, float* __restrict__ out, int queries, int keys, int depth, int width,
        float scale) {
    __shared__ float q_tile[TILE_D][TILE + 4];  // padded against bank conflicts
    __shared__ float k_tile[TILE_D][TILE + 4];
    __shared__ float weight_tile[TILE][TILE];
    __shared__ float v_tile[TILE][TILE];
    const int tx = threadIdx.x % SIDE, ty = threadIdx.x / SIDE;
    const int column_tiles = (width + TILE - 1) / TILE, query_tiles = (queries + TILE - 1) / TILE;
    const int first_column = blockIdx.x % column_tiles * TILE;
    const int first_query = blockIdx.x / column_tiles % query_tiles * TILE;
    const int64_t head = blockIdx.x / column_tiles / query_tiles;

    float top[OWN], total[OWN] = {}, sums[OWN][OWN] = {};
#pragma unroll
    for (int i = 0; i < OWN; ++i) top[i] = -FLT_MAX;  // not -INFINITY, which a masked score would turn into NaN
    for (int first_key = 0; first_key < keys; first_key += TILE) {
        float scores[OWN][OWN] = {};
        for (int d0 = 0; d0 < depth; d0 += TILE_D) {
#pragma unroll
            for (int i = 0; i < OWN; ++i) {
                const int line = ty + i * SIDE, query = first_query + line, key = first_key + line, d = d0 + tx;
                q_tile[tx][line] = query < queries && d < depth ? q[(head * queries + query) * depth + d] : 0.0f;
                k_tile[tx][line] = key < keys && d < depth ? k[(head * keys + key) * depth + d] : 0.0f;
            }
            __syncthreads();
#pragma unroll 4
            for (int d = 0; d < TILE_D; ++d)
#pragma unroll
                for (int i = 0; i < OWN; ++i)
#pragma unroll
                    for (int j = 0; j < OWN; ++j) scores[i][j] += q_tile[d][ty * OWN + i] * k_tile[d][tx * OWN + j];
            __syncthreads();
        }

#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            const int query = first_query + ty * OWN + i;
            float new_top = top[i];
#pragma unroll
            for (int j = 0; j < OWN; ++j) {
                const int key = first_key + tx * OWN + j;
                float score = key < keys ? scores[i][j] * scale : -INFINITY;
#if CAUSAL
                if (key > query) score = -INFINITY;
#endif
#if HAS_MASK
                if (query < queries && key < keys) {
                    const mask_t entry = mask[((SHARED_MASK ? 0 : head) * queries + query) * keys + key];
                    score = BOOLEAN_MASK ? (entry ? score : -INFINITY) : score + entry;
                }
#endif
                scores[i][j] = score;
                new_top = fmaxf(new_top, score);
            }
#pragma unroll
            for (int offset = SIDE / 2; offset > 0; offset >>= 1)
                new_top = fmaxf(new_top, __shfl_xor_sync(0xffffffff, new_top, offset));
            const float rescale = expf(top[i] - new_top);
            top[i] = new_top;
            total[i] *= rescale;
#pragma unroll
            for (int j = 0; j < OWN; ++j) {
                const float weight = expf(scores[i][j] - new_top);
                weight_tile[ty * OWN + i][tx * OWN + j] = weight;
                total[i] += weight;
                sums[i][j] *= rescale;
            }
        }

#pragma unroll 8
        for (int pass = 0; pass < TILE * TILE / THREADS; ++pass) {
            const int element = pass * THREADS + threadIdx.x;
            const int key = first_key + element / TILE, column = first_column + element % TILE;
            v_tile[element / TILE][element % TILE] =
                key < keys && column < width ? v[(head * keys + key) * width + column] : 0.0f;
        }
        __syncthreads();
#pragma unroll 4
        for (int key = 0; key < TILE; ++key)
#pragma unroll
            for (int i = 0; i < OWN; ++i)
#pragma unroll
                for (int j = 0; j < OWN; ++j) sums[i][j] += weight_tile[ty * OWN + i][key] * v_tile[key][tx * OWN + j];
    }

#pragma unroll
    for (int i = 0; i < OWN; ++i) {
#pragma unroll
        for (int offset = SIDE / 2; offset > 0; offset >>= 1) total[i] += __shfl_xor_sync(0xffffffff, total[i], offset);
        float inverse = 1.0f / total[i];
#if HAS_MASK
        if (total[i] == 0.0f) inverse = 0.0f;  // every key is masked
#endif
#pragma unroll
        for (int j = 0; j < OWN; ++j) {
            const int query = first_query + ty * OWN + i, column = first_column + tx * OWN + j;
            if (query < queries && column < width)
                out[(head * queries + query) * width + column] = sums[i][j] * inverse;
        }
    }
}

void run(torch::Tensor q, torch::Tensor k, torch::Tensor v, torch::Tensor mask, torch::Tensor out, double scale) {
    const int queries = q.size(1), keys = k.size(1), depth = q.size(2), width = v.size(2);
    const int blocks = q.size(0) * ((queries + TILE - 1) / TILE) * ((width + TILE - 1) / TILE);
    attention_kernel<<<blocks, THREADS>>>(
        q.data_ptr<float>(), k.data_ptr<float>(), v.data_ptr<float>(), mask.data_ptr<mask_t>(), out.data_ptr<float>(),
        queries, keys, depth, width, scale);
}
