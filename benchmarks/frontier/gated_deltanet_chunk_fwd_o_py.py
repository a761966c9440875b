"""A block for each chunk and head puts its causal, decayed scores in shared memory, and then adds the state's part."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define CHUNK 64

__global__ void output_kernel(const float* q, const float* k, const float* v, const float* h, const float* g,
                              float* out, int heads, int keys, int values, float scale) {
    __shared__ float scores[CHUNK][CHUNK + 1], gates[CHUNK];
    const int first = blockIdx.x * CHUNK * heads + blockIdx.y;
    const float* state = h + (blockIdx.x * heads + blockIdx.y) * keys * values;
    if (threadIdx.x < CHUNK) gates[threadIdx.x] = g[first + threadIdx.x * heads];
    __syncthreads();
    for (int i = threadIdx.x; i < CHUNK * CHUNK; i += blockDim.x) {
        const int row = i / CHUNK, column = i % CHUNK;
        float sum = 0.0f;
        for (int j = 0; j < keys; ++j)
            sum += q[(first + row * heads) * keys + j] * k[(first + column * heads) * keys + j];
        scores[row][column] = column <= row ? sum * expf(gates[row] - gates[column]) : 0.0f;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < CHUNK * values; i += blockDim.x) {
        const int row = i / values, column = i % values;
        float earlier = 0.0f, within = 0.0f;
        for (int j = 0; j < keys; ++j) earlier += q[(first + row * heads) * keys + j] * state[j * values + column];
        for (int j = 0; j < CHUNK; ++j) within += scores[row][j] * v[(first + j * heads) * values + column];
        out[(first + row * heads) * values + column] = (earlier * expf(gates[row]) + within) * scale;
    }
}

torch::Tensor output(torch::Tensor q, torch::Tensor k, torch::Tensor v, torch::Tensor h, torch::Tensor g) {
    auto out = torch::empty_like(v);
    const dim3 blocks(q.size(0) * q.size(1) / CHUNK, q.size(2));
    output_kernel<<<blocks, 256>>>(q.data_ptr<float>(), k.data_ptr<float>(), v.data_ptr<float>(), h.data_ptr<float>(),
                                   g.data_ptr<float>(), out.data_ptr<float>(), q.size(2), q.size(3), v.size(3),
                                   1.0f / sqrtf(q.size(3)));
    return out;
}
"""

extension = load_inline(
    name="output",
    cpp_sources="""torch::Tensor output(torch::Tensor q, torch::Tensor k, torch::Tensor v, torch::Tensor h,
                                        torch::Tensor g);""",
    cuda_sources=source,
    functions=["output"],
)


def custom_kernel(data):
    return extension.output(*data)
