"""Each thread turns four pixels grey, with three loads of 16 bytes."""

from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>

__device__ float grey(float red, float green, float blue) { return 0.2989f * red + 0.587f * green + 0.114f * blue; }

__global__ void grayscale_kernel(const float* image, float* out, long pixels) {
    const long quad = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (4 * quad + 3 < pixels) {
        const float4* from = reinterpret_cast<const float4*>(image) + 3 * quad;
        const float4 a = from[0], b = from[1], c = from[2];
        reinterpret_cast<float4*>(out)[quad] =
            make_float4(grey(a.x, a.y, a.z), grey(a.w, b.x, b.y), grey(b.z, b.w, c.x), grey(c.y, c.z, c.w));
    } else {
        for (long i = 4 * quad; i < pixels; ++i) out[i] = grey(image[3 * i], image[3 * i + 1], image[3 * i + 2]);
    }
}

void grayscale(torch::Tensor image, torch::Tensor out) {
    const long pixels = out.numel();
    grayscale_kernel<<<(pixels + 1023) / 1024, 256>>>(image.data_ptr<float>(), out.data_ptr<float>(), pixels);
}
"""

extension = load_inline(
    name="grayscale",
    cpp_sources="void grayscale(torch::Tensor image, torch::Tensor out);",
    cuda_sources=source,
    functions=["grayscale"],
)


def custom_kernel(data):
    image, out = data
    extension.grayscale(image, out)
    return out
