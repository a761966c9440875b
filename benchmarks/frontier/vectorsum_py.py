"""Blocks add their shares with shuffles, and one more block adds theirs."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define THREADS 256

__device__ float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset >>= 1) value += __shfl_down_sync(0xffffffff, value, offset);
    return value;
}

__global__ void sum_kernel(const float* x, float* out, int count) {
    __shared__ float warps[THREADS / 32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float sum = 0.0f;
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS) sum += x[i];
    sum = warp_sum(sum);
    if (lane == 0) warps[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = warp_sum(lane < THREADS / 32 ? warps[lane] : 0.0f);
        if (lane == 0) out[blockIdx.x] = sum;
    }
}

torch::Tensor total(torch::Tensor x) {
    const int count = x.numel(), blocks = std::min(1056, (count + 2 * THREADS - 1) / (2 * THREADS));
    auto partial = torch::empty({blocks}, x.options()), out = torch::empty({1}, x.options());
    sum_kernel<<<blocks, THREADS>>>(x.data_ptr<float>(), partial.data_ptr<float>(), count);
    sum_kernel<<<1, THREADS>>>(partial.data_ptr<float>(), out.data_ptr<float>(), blocks);
    return out;
}
"""

extension = load_inline(
    name="total",
    cpp_sources="torch::Tensor total(torch::Tensor x);",
    cuda_sources=source,
    functions=["total"],
)


def custom_kernel(data):
    return extension.total(data[0])[0]
