"""A block for each chunk and head holds the chunk's matrix in shared memory. A thread sums an element at a time."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define CHUNK 64

__global__ void recompute_kernel(const float* k, const float* v, const float* beta, const float* a, const float* g,
                                 float* w, float* u, int heads, int keys, int values) {
    __shared__ float matrix[CHUNK][CHUNK + 1], key_gains[CHUNK], value_gains[CHUNK];
    const int first = blockIdx.x * CHUNK * heads + blockIdx.y;
    for (int i = threadIdx.x; i < CHUNK * CHUNK; i += blockDim.x)
        matrix[i / CHUNK][i % CHUNK] = a[(first + i / CHUNK * heads) * CHUNK + i % CHUNK];
    if (threadIdx.x < CHUNK) {
        const int step = first + threadIdx.x * heads;
        value_gains[threadIdx.x] = beta[step];
        key_gains[threadIdx.x] = beta[step] * expf(g[step]);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < CHUNK * keys; i += blockDim.x) {
        const int row = i / keys, column = i % keys;
        float sum = 0.0f;
        for (int j = 0; j < CHUNK; ++j) sum += matrix[row][j] * (k[(first + j * heads) * keys + column] * key_gains[j]);
        w[(first + row * heads) * keys + column] = sum;
    }
    for (int i = threadIdx.x; i < CHUNK * values; i += blockDim.x) {
        const int row = i / values, column = i % values;
        float sum = 0.0f;
        for (int j = 0; j < CHUNK; ++j)
            sum += matrix[row][j] * (v[(first + j * heads) * values + column] * value_gains[j]);
        u[(first + row * heads) * values + column] = sum;
    }
}

void recompute(torch::Tensor k, torch::Tensor v, torch::Tensor beta, torch::Tensor a, torch::Tensor g, torch::Tensor w,
               torch::Tensor u) {
    const dim3 blocks(k.size(0) * k.size(1) / CHUNK, k.size(2));
    recompute_kernel<<<blocks, 256>>>(k.data_ptr<float>(), v.data_ptr<float>(), beta.data_ptr<float>(),
                                      a.data_ptr<float>(), g.data_ptr<float>(), w.data_ptr<float>(),
                                      u.data_ptr<float>(), k.size(2), k.size(3), v.size(3));
}
"""

extension = load_inline(
    name="recompute",
    cpp_sources="""void recompute(torch::Tensor k, torch::Tensor v, torch::Tensor beta, torch::Tensor a,
                                  torch::Tensor g, torch::Tensor w, torch::Tensor u);""",
    cuda_sources=source,
    functions=["recompute"],
)


def custom_kernel(data):
    w, u = (each.new_empty(each.shape) for each in data[:2])
    extension.recompute(*data, w, u)
    return w, u
