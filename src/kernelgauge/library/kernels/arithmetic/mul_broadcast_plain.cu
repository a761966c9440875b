// The product of two tensors with any strides. A stride of zero repeats an element.
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int ITEMS = 8;
constexpr int LAST = AXIS_COUNT - 1;

struct Axes {
    int64_t size[AXIS_COUNT], a_stride[AXIS_COUNT], b_stride[AXIS_COUNT];
};

// `lanes` threads share a row of the last axis, and each takes every `lanes`-th element of it.
__global__ void mul_broadcast_kernel(const float* a, const float* b, float* out, Axes axes, int64_t rows,
                                     int64_t lanes) {
    const int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t lane = thread % lanes, columns = axes.size[LAST];
    int64_t row = thread / lanes;
    if (row >= rows) return;
    out += row * columns;
#pragma unroll
    for (int axis = LAST - 1; axis >= 0; --axis) {
        const int64_t place = axis ? row % axes.size[axis] : row;
        row /= axes.size[axis];
        a += place * axes.a_stride[axis];
        b += place * axes.b_stride[axis];
    }

    float left[ITEMS], right[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) {
        const int64_t column = lane + k * lanes;
        if (column < columns) {
            left[k] = a[column * axes.a_stride[LAST]];
            right[k] = b[column * axes.b_stride[LAST]];
        }
    }
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) {
        const int64_t column = lane + k * lanes;
        if (column < columns) out[column] = left[k] * right[k];
    }
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor out) {
    Axes axes;
    for (int axis = 0; axis < AXIS_COUNT; ++axis) {
        axes.size[axis] = a.size(axis);
        axes.a_stride[axis] = a.stride(axis);
        axes.b_stride[axis] = b.stride(axis);
    }
    const int64_t rows = a.numel() / a.size(LAST);
    const int64_t lanes = (a.size(LAST) + ITEMS - 1) / ITEMS;
    const int blocks = (rows * lanes + THREADS - 1) / THREADS;
    mul_broadcast_kernel<<<blocks, THREADS>>>(
        a.data_ptr<float>(), b.data_ptr<float>(), out.data_ptr<float>(), axes, rows, lanes);
}
