"""Each block counts in shared memory, four bytes to a load, and then adds its bins to the result."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define BINS 256

__global__ void histogram_kernel(const unsigned char* values, unsigned long long* out, int count) {
    __shared__ unsigned bins[BINS];
    bins[threadIdx.x] = 0;
    __syncthreads();
    const int first = blockIdx.x * blockDim.x + threadIdx.x, words = count / 4;
    for (int i = first; i < words; i += gridDim.x * blockDim.x) {
        const unsigned word = reinterpret_cast<const unsigned*>(values)[i];
        for (int byte = 0; byte < 4; ++byte) atomicAdd(&bins[(word >> (8 * byte)) & 0xFF], 1u);
    }
    if (4 * words + first < count) atomicAdd(&bins[values[4 * words + first]], 1u);
    __syncthreads();
    if (bins[threadIdx.x] > 0) atomicAdd(&out[threadIdx.x], (unsigned long long)bins[threadIdx.x]);
}

void histogram(torch::Tensor values, torch::Tensor out) {
    const int count = values.numel(), blocks = std::min(264, (count + 4095) / 4096);
    auto* bins = reinterpret_cast<unsigned long long*>(out.data_ptr<int64_t>());
    histogram_kernel<<<blocks, BINS>>>(values.data_ptr<uint8_t>(), bins, count);
}
"""

extension = load_inline(
    name="histogram",
    cpp_sources="void histogram(torch::Tensor values, torch::Tensor out);",
    cuda_sources=source,
    functions=["histogram"],
)


def custom_kernel(data):
    values, out = data
    extension.histogram(values, out.zero_())
    return out
