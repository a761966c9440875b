// Running sums along each row, by one block. Threads' totals are scanned in shared memory.
#include <torch/extension.h>

constexpr int THREADS = 128;
constexpr int ITEMS = 4;

__global__ void cumsum_rows_kernel(const float* __restrict__ x, float* __restrict__ out, int64_t length) {
    __shared__ float totals[THREADS];
    const int tid = threadIdx.x;
    x += blockIdx.x * length;
    out += blockIdx.x * length;

    float carry = 0.0f;
    for (int64_t start = 0; start < length; start += THREADS * ITEMS) {
        const int64_t first = start + tid * ITEMS;
        float running[ITEMS], own = 0.0f;
#pragma unroll
        for (int k = 0; k < ITEMS; ++k) {
            own += first + k < length ? x[first + k] : 0.0f;
            running[k] = own;
        }
        totals[tid] = own;
        __syncthreads();
        for (int offset = 1; offset < THREADS; offset <<= 1) {
            const float before = tid >= offset ? totals[tid - offset] : 0.0f;
            __syncthreads();
            totals[tid] += before;
            __syncthreads();
        }
        const float base = tid > 0 ? carry + totals[tid - 1] : carry;
#pragma unroll
        for (int k = 0; k < ITEMS; ++k) {
            if (first + k < length) out[first + k] = base + running[k];
        }
        carry += totals[THREADS - 1];
        __syncthreads();
    }
}

void run(torch::Tensor x, torch::Tensor out) {
    const int rows = x.size(0);
    cumsum_rows_kernel<<<rows, THREADS>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
}
