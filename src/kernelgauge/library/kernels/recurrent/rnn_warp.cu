// One direction of a plain recurrent layer, a launch for each time step and a warp for each hidden unit.
// `projected` is the input's share, from a GEMM over all steps. The hidden state's share is summed here.
#include <torch/extension.h>

constexpr int WARPS = 4;

__global__ void rnn_step_kernel(
        const float* __restrict__ projected, const float* __restrict__ weight, const float* __restrict__ bias,
        const float* __restrict__ previous, float* __restrict__ next, int64_t units, int hidden) {
    const int64_t index = (int64_t)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (index >= units) return;
    const int64_t sample = index / hidden;
    const int unit = index % hidden;

    float sum = 0.0f;
    for (int i = lane; i < hidden; i += 32) sum += weight[(int64_t)unit * hidden + i] * previous[sample * hidden + i];
    for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (lane != 0) return;

    if (HAS_BIAS) sum += bias[unit];
    sum += projected[index];
    next[index] = RELU ? fmaxf(sum, 0.0f) : tanhf(sum);
}

void run(torch::Tensor projected, torch::Tensor weight, torch::Tensor bias, torch::Tensor first, torch::Tensor out) {
    const int steps = out.size(0), hidden = out.size(2);
    const int64_t units = first.numel();
    const int blocks = (units + WARPS - 1) / WARPS;
    const float* previous = first.data_ptr<float>();
    for (int step = 0; step < steps; ++step) {
#if REVERSE
        const int64_t offset = (steps - 1 - step) * units;
#else
        const int64_t offset = step * units;
#endif
        float* next = out.data_ptr<float>() + offset;
        rnn_step_kernel<<<blocks, WARPS * 32>>>(
            projected.data_ptr<float>() + offset, weight.data_ptr<float>(), bias.data_ptr<float>(),
            previous, next, units, hidden);
        previous = next;
    }
}
