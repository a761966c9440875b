// Attention's scores become its weights, in place: scale, mask, softmax. A warp for each query.
#include <cfloat>
#include <torch/extension.h>

constexpr int WARPS = 4;
#if BOOLEAN_MASK
using mask_t = bool;
#else
using mask_t = float;
#endif

__global__ void attention_softmax_kernel(
        float* __restrict__ scores, const mask_t* __restrict__ mask, int64_t rows, int queries, int keys, float scale) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    scores += row * keys;

    float top = -FLT_MAX;  // not -INFINITY, which a masked score would turn into NaN
    for (int key = lane; key < keys; key += 32) {
        float score = scores[key] * scale;
#if CAUSAL
        if (key > row % queries) score = -INFINITY;
#endif
#if HAS_MASK
        const mask_t entry = mask[(SHARED_MASK ? row % queries : row) * keys + key];
        score = BOOLEAN_MASK ? (entry ? score : -INFINITY) : score + entry;
#endif
        scores[key] = score;
        top = fmaxf(top, score);
    }
    for (int offset = 16; offset > 0; offset >>= 1) top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, offset));

    float total = 0.0f;
    for (int key = lane; key < keys; key += 32) total += expf(scores[key] - top);
    for (int offset = 16; offset > 0; offset >>= 1) total += __shfl_xor_sync(0xffffffff, total, offset);

    float inverse = 1.0f / total;
#if HAS_MASK
    if (total == 0.0f) inverse = 0.0f;  // every key is masked
#endif
    for (int key = lane; key < keys; key += 32) scores[key] = expf(scores[key] - top) * inverse;
}

void run(torch::Tensor scores, torch::Tensor mask, double scale) {
    const int64_t rows = scores.size(0) * scores.size(1);
    const int blocks = (rows + WARPS - 1) / WARPS;
    attention_softmax_kernel<<<blocks, WARPS * 32>>>(
        scores.data_ptr<float>(), mask.data_ptr<mask_t>(), rows, scores.size(1), scores.size(2), scale);
}
