"""A block for each row takes its maximum and then its sum, each through a tree in shared memory."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define THREADS 256

__global__ void softmax_kernel(const float* x, float* out, int width) {
    __shared__ float tree[THREADS];
    const long first = (long)blockIdx.x * width;
    float most = -INFINITY, sum = 0.0f;
    for (int i = threadIdx.x; i < width; i += THREADS) most = fmaxf(most, x[first + i]);
    tree[threadIdx.x] = most;
    __syncthreads();
    for (int apart = THREADS / 2; apart > 0; apart >>= 1) {
        if (threadIdx.x < apart) tree[threadIdx.x] = fmaxf(tree[threadIdx.x], tree[threadIdx.x + apart]);
        __syncthreads();
    }
    most = tree[0];
    __syncthreads();
    for (int i = threadIdx.x; i < width; i += THREADS) sum += expf(x[first + i] - most);
    tree[threadIdx.x] = sum;
    __syncthreads();
    for (int apart = THREADS / 2; apart > 0; apart >>= 1) {
        if (threadIdx.x < apart) tree[threadIdx.x] += tree[threadIdx.x + apart];
        __syncthreads();
    }
    const float scale = 1.0f / tree[0];
    for (int i = threadIdx.x; i < width; i += THREADS) out[first + i] = expf(x[first + i] - most) * scale;
}

torch::Tensor softmax(torch::Tensor x) {
    auto out = torch::empty_like(x);
    softmax_kernel<<<x.size(0), THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
    return out;
}
"""

extension = load_inline(
    name="softmax", cpp_sources="torch::Tensor softmax(torch::Tensor x);", cuda_sources=source, functions=["softmax"]
)


def run(x):
    return extension.softmax(x)
