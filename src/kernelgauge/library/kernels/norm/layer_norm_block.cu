// Layer norm of each row, by one block.
#include <torch/extension.h>

constexpr int THREADS = 128;

__device__ float block_sum(float sum, float* partial) {
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    float total = 0.0f;
    for (int warp = 0; warp < THREADS / 32; ++warp) total += partial[warp];
    return total;
}

__global__ void layer_norm_kernel(const float* __restrict__ x, const float* __restrict__ weight,
                                  const float* __restrict__ bias, float* __restrict__ out, int64_t length, float eps) {
    __shared__ float sums[THREADS / 32], squares[THREADS / 32];
    x += blockIdx.x * length;
    out += blockIdx.x * length;

    float sum = 0.0f;
#pragma unroll 4
    for (int64_t i = threadIdx.x; i < length; i += THREADS) sum += x[i];
    const float mean = block_sum(sum, sums) / length;

    float square = 0.0f;
    for (int64_t i = threadIdx.x; i < length; i += THREADS) square += (x[i] - mean) * (x[i] - mean);
    const float scale = rsqrtf(block_sum(square, squares) / length + eps);

    for (int64_t i = threadIdx.x; i < length; i += THREADS) {
        float v = (x[i] - mean) * scale;
        if (HAS_WEIGHT) v *= weight[i];
        if (HAS_BIAS) v += bias[i];
        out[i] = v;
    }
}

void run(torch::Tensor x, std::optional<torch::Tensor> weight, std::optional<torch::Tensor> bias, torch::Tensor out,
         float eps) {
    const int rows = x.size(0);
    layer_norm_kernel<<<rows, THREADS>>>(
        x.data_ptr<float>(), weight ? weight->data_ptr<float>() : nullptr, bias ? bias->data_ptr<float>() : nullptr,
        out.data_ptr<float>(), x.size(1), eps);
}
