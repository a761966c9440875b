"""A block for each sequence, head and 16 columns of the state walks the chunks, with that state in shared memory."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define CHUNK 64
#define WIDTH 16
#define MOST_KEYS 128

__global__ void state_kernel(const float* k, const float* w, const float* u, const float* g, float* h, float* fresh,
                             int chunks, int heads, int keys, int values) {
    __shared__ float state[MOST_KEYS][WIDTH], gated[CHUNK][WIDTH];
    const int lane = threadIdx.x, column = blockIdx.x * WIDTH + lane, head = blockIdx.y;
    for (int key = threadIdx.y; key < keys; key += blockDim.y) state[key][lane] = 0.0f;
    for (int chunk = blockIdx.z * chunks; chunk < (blockIdx.z + 1) * chunks; ++chunk) {
        const int first = chunk * CHUNK * heads + head;
        const float last_gate = g[first + (CHUNK - 1) * heads];
        __syncthreads();
        for (int row = threadIdx.y; row < CHUNK && column < values; row += blockDim.y) {
            const int step = first + row * heads;
            float known = 0.0f;
            for (int key = 0; key < keys; ++key) known += w[step * keys + key] * state[key][lane];
            const float value = u[step * values + column] - known;
            fresh[step * values + column] = value;
            gated[row][lane] = value * expf(last_gate - g[step]);
        }
        __syncthreads();
        for (int key = threadIdx.y; key < keys && column < values; key += blockDim.y) {
            h[((chunk * heads + head) * keys + key) * values + column] = state[key][lane];
            float sum = 0.0f;
            for (int row = 0; row < CHUNK; ++row) sum += k[(first + row * heads) * keys + key] * gated[row][lane];
            state[key][lane] = state[key][lane] * expf(last_gate) + sum;
        }
    }
}

void walk(torch::Tensor k, torch::Tensor w, torch::Tensor u, torch::Tensor g, torch::Tensor h, torch::Tensor fresh) {
    TORCH_CHECK(k.size(3) <= MOST_KEYS, "the keys are too long");
    const dim3 blocks((u.size(3) + WIDTH - 1) / WIDTH, k.size(2), k.size(0)), threads(WIDTH, 16);
    state_kernel<<<blocks, threads>>>(k.data_ptr<float>(), w.data_ptr<float>(), u.data_ptr<float>(),
                                      g.data_ptr<float>(), h.data_ptr<float>(), fresh.data_ptr<float>(), h.size(1),
                                      k.size(2), k.size(3), u.size(3));
}
"""

extension = load_inline(
    name="walk",
    cpp_sources="""void walk(torch::Tensor k, torch::Tensor w, torch::Tensor u, torch::Tensor g, torch::Tensor h,
                             torch::Tensor fresh);""",
    cuda_sources=source,
    functions=["walk"],
)


def custom_kernel(data):
    k, _, u, _ = data
    batch, length, heads, keys = k.shape
    states, fresh = k.new_empty(batch, length // 64, heads, keys, u.shape[-1]), u.new_empty(u.shape)
    extension.walk(*data, states, fresh)
    return states, fresh
