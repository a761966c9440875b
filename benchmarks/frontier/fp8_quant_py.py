"""A warp for each group finds its largest magnitude, and scales the group to the range of fp8."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

#define LARGEST 448.0f

__global__ void quantise_kernel(const float* x, float* scaled, float* scales, int groups, int size) {
    const int group = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (group >= groups) return;
    const long first = (long)group * size;
    float most = 0.0f;
    for (int i = lane; i < size; i += 32) most = fmaxf(most, fabsf(x[first + i]));
    for (int offset = 16; offset > 0; offset >>= 1) most = fmaxf(most, __shfl_xor_sync(0xffffffff, most, offset));
    const float scale = fmaxf(most, 1e-10f) / LARGEST;
    for (int i = lane; i < size; i += 32) scaled[first + i] = fminf(fmaxf(x[first + i] / scale, -LARGEST), LARGEST);
    if (lane == 0) scales[group] = scale;
}

void quantise(torch::Tensor x, torch::Tensor scaled, torch::Tensor scales) {
    const int groups = scales.numel();
    quantise_kernel<<<(groups + 3) / 4, 128>>>(x.data_ptr<float>(), scaled.data_ptr<float>(), scales.data_ptr<float>(),
                                               groups, x.numel() / groups);
}
"""

extension = load_inline(
    name="quantise",
    cpp_sources="void quantise(torch::Tensor x, torch::Tensor scaled, torch::Tensor scales);",
    cuda_sources=source,
    functions=["quantise"],
)


def custom_kernel(data):
    x, scaled, scales = data
    extension.quantise(x, scaled, scales)
    return scaled, scales
