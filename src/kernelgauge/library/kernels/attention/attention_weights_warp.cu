// The weights that multi-head attention returns: softmax(scale q k' + mask), averaged over heads. A warp to a query.
#include <torch/extension.h>

constexpr int WARPS = 4;

__device__ float score(const float* q, const float* k, const float* mask, int64_t key, int depth, float scale) {
    float dot = 0.0f;
    for (int d = 0; d < depth; ++d) dot += q[d] * k[key * depth + d];
    return HAS_MASK ? dot * scale + mask[key] : dot * scale;
}

__global__ void attention_weights_kernel(
        const float* __restrict__ q, const float* __restrict__ k, const float* __restrict__ mask,
        float* __restrict__ out, int64_t rows, int heads, int queries, int keys, int depth, float scale) {
    const int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows) return;
    const int64_t query = row % queries;
    out += row * keys;

    for (int h = 0; h < heads; ++h) {
        const int64_t head = row / queries * heads + h;
        const float* own_q = q + (head * queries + query) * depth;
        const float* own_k = k + head * keys * depth;
        const float* own_mask = mask + (SHARED_MASK ? query : head * queries + query) * keys;

        float top = -INFINITY, total = 0.0f;
        for (int key = lane; key < keys; key += 32) top = fmaxf(top, score(own_q, own_k, own_mask, key, depth, scale));
        for (int offset = 16; offset > 0; offset >>= 1) top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, offset));
        for (int key = lane; key < keys; key += 32)
            total += expf(score(own_q, own_k, own_mask, key, depth, scale) - top);
        for (int offset = 16; offset > 0; offset >>= 1) total += __shfl_xor_sync(0xffffffff, total, offset);
        for (int key = lane; key < keys; key += 32) {
            const float share = expf(score(own_q, own_k, own_mask, key, depth, scale) - top) / total / heads;
            out[key] = h == 0 ? share : out[key] + share;
        }
    }
}

void run(torch::Tensor q, torch::Tensor k, torch::Tensor mask, torch::Tensor out, double scale) {
    const int64_t rows = out.size(0) * out.size(1);
    const int heads = q.size(0) / out.size(0), blocks = (rows + WARPS - 1) / WARPS;
    attention_weights_kernel<<<blocks, WARPS * 32>>>(
        q.data_ptr<float>(), k.data_ptr<float>(), mask.data_ptr<float>(), out.data_ptr<float>(),
        rows, heads, q.size(1), k.size(1), q.size(2), scale);
}
