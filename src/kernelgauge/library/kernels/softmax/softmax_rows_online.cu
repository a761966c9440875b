// Softmax of each row, by one block. One pass finds both the maximum and the sum.
#include <torch/extension.h>

constexpr int THREADS = 256;

__global__ void softmax_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t length) {
    __shared__ float tops[THREADS], sums[THREADS];
    const int tid = threadIdx.x;
    x += blockIdx.x * length;
    out += blockIdx.x * length;

    float top = -3.402823466e38f, sum = 0.0f;  // finite, so that a masked element adds exp(-inf) and not a NaN
#pragma unroll 4
    for (int64_t i = tid; i < length; i += THREADS) {
        const float v = x[i], raised = fmaxf(top, v);
        sum = sum * expf(top - raised) + expf(v - raised);
        top = raised;
    }
    tops[tid] = top;
    sums[tid] = sum;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) {
            const float raised = fmaxf(tops[tid], tops[tid + half]);
            sums[tid] = sums[tid] * expf(tops[tid] - raised) + sums[tid + half] * expf(tops[tid + half] - raised);
            tops[tid] = raised;
        }
        __syncthreads();
    }

    const float shift = tops[0], scale = 1.0f / sums[0];
#pragma unroll 4
    for (int64_t i = tid; i < length; i += THREADS) out[i] = expf(x[i] - shift) * scale;
}

void run(torch::Tensor x, torch::Tensor out) {
    const int rows = x.size(0);
    softmax_rows_kernel<<<rows, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
}
