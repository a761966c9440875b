"""A block for each row finds its log-sum-exp in one pass. The backward kernel finds it again."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <cuda_bf16.h>

#define THREADS 256

__device__ void merge(float& most, float& sum, float other_most, float other_sum) {
    const float next = fmaxf(most, other_most);
    sum = sum * expf(most - next) + other_sum * expf(other_most - next);
    most = next;
}

__device__ void scan_row(const __nv_bfloat16* row, int width, float& most, float& sum) {
    __shared__ float maxima[THREADS / 32], sums[THREADS / 32];
    most = -3.0e38f, sum = 0.0f;
    for (int i = threadIdx.x; i < width; i += THREADS) merge(most, sum, __bfloat162float(row[i]), 1.0f);
    for (int offset = 16; offset > 0; offset >>= 1)
        merge(most, sum, __shfl_xor_sync(0xffffffff, most, offset), __shfl_xor_sync(0xffffffff, sum, offset));
    if (threadIdx.x % 32 == 0) maxima[threadIdx.x / 32] = most, sums[threadIdx.x / 32] = sum;
    __syncthreads();
    most = maxima[0], sum = sums[0];
    for (int warp = 1; warp < THREADS / 32; ++warp) merge(most, sum, maxima[warp], sums[warp]);
}

__global__ void forward_kernel(const __nv_bfloat16* logits, const long* targets, float* losses, int width) {
    const __nv_bfloat16* row = logits + (long)blockIdx.x * width;
    float most, sum;
    scan_row(row, width, most, sum);
    if (threadIdx.x == 0) losses[blockIdx.x] = most - __bfloat162float(row[targets[blockIdx.x]]) + logf(sum);
}

__global__ void backward_kernel(const __nv_bfloat16* logits, const long* targets, const float* upstream,
                                __nv_bfloat16* gradient, int width) {
    const long first = (long)blockIdx.x * width, target = targets[blockIdx.x];
    float most, sum;
    scan_row(logits + first, width, most, sum);
    for (int i = threadIdx.x; i < width; i += THREADS) {
        const float chance = expf(__bfloat162float(logits[first + i]) - most) / sum;
        gradient[first + i] = __float2bfloat16((chance - (i == target ? 1.0f : 0.0f)) * upstream[blockIdx.x]);
    }
}

torch::Tensor forward(torch::Tensor logits, torch::Tensor targets) {
    auto losses = torch::empty({logits.size(0)}, logits.options().dtype(torch::kFloat));
    forward_kernel<<<logits.size(0), THREADS>>>((__nv_bfloat16*)logits.data_ptr(), targets.data_ptr<long>(),
                                                losses.data_ptr<float>(), logits.size(1));
    return losses;
}

torch::Tensor backward(torch::Tensor logits, torch::Tensor targets, torch::Tensor upstream) {
    auto gradient = torch::empty_like(logits);
    backward_kernel<<<logits.size(0), THREADS>>>((__nv_bfloat16*)logits.data_ptr(), targets.data_ptr<long>(),
                                                 upstream.data_ptr<float>(), (__nv_bfloat16*)gradient.data_ptr(),
                                                 logits.size(1));
    return gradient;
}
"""

extension = load_inline(
    name="cross_entropy",
    cpp_sources="""
    torch::Tensor forward(torch::Tensor logits, torch::Tensor targets);
    torch::Tensor backward(torch::Tensor logits, torch::Tensor targets, torch::Tensor upstream);
    """,
    cuda_sources=source,
    functions=["forward", "backward"],
)


def cross_entropy_forward(logits, targets):
    return extension.forward(logits, targets)


def cross_entropy_backward(logits, targets, grad_output):
    return extension.backward(logits, targets, grad_output)
