// The negative log likelihood of each row's class, summed by one block.
#include <torch/extension.h>

constexpr int THREADS = 512;

__global__ void nll_loss_kernel(const float* __restrict__ log_probabilities, const int64_t* __restrict__ target,
                                float* out, float* counted, int64_t rows, int64_t classes) {
    __shared__ float sums[THREADS], counts[THREADS];
    const int tid = threadIdx.x;

    float sum = 0.0f, count = 0.0f;
    for (int64_t row = tid; row < rows; row += THREADS) {
        const int64_t label = target[row];
        if (label != IGNORED_LABEL) {
            sum -= log_probabilities[row * classes + label];
            count += 1.0f;
        }
    }
    sums[tid] = sum;
    counts[tid] = count;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half >>= 1) {
        if (tid < half) {
            sums[tid] += sums[tid + half];
            counts[tid] += counts[tid + half];
        }
        __syncthreads();
    }
    if (tid == 0) {
        *counted = counts[0];
        *out = TAKES_MEAN ? sums[0] / *counted : sums[0];
    }
}

void run(torch::Tensor log_probabilities, torch::Tensor target, torch::Tensor out, torch::Tensor counted) {
    const int64_t rows = log_probabilities.size(0), classes = log_probabilities.size(1);
    nll_loss_kernel<<<1, THREADS>>>(
        log_probabilities.data_ptr<float>(), target.data_ptr<int64_t>(), out.data_ptr<float>(),
        counted.data_ptr<float>(), rows, classes);
}
