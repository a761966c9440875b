// The oracle's own kernels. They go through the fast build like any solution, so they run on every device.
#include <torch/extension.h>

constexpr int kThreads = 256;
constexpr int kInFlight = 4;  // loads a thread issues before it uses any, to keep the memory busy
constexpr int kAhead = 64;    // the same for a serial sum, whose few threads have nothing else to hide a load behind
constexpr int kTile = 8192;
constexpr int kLongScan = 1 << 20;  // a shorter one is quick enough on a GPU, and quicker without tiles on the emulator

// In the order of the fields of Comparison and Spread in facts.py.
enum Figure { kErrorUlp, kRelativeUlp, kLargest, kToFloat64, kToPyTorch = kToFloat64 + 4, kEither = kToPyTorch + 4,
              kUnequal, kFigures = kUnequal + 3 };
enum Count { kBeyond, kNans = kBeyond + 5, kCounts };

// fmaxf drops a NaN, which here only 0 / 0 and inf / inf can produce; `absolute` is infinite in the second case.
__device__ __forceinline__ void record_distance(float* worst, float error, float candidate, float reference) {
  worst[0] = fmaxf(worst[0], error);
  worst[1] = fmaxf(worst[1], __fdividef(error, reference));
  worst[2] = fmaxf(worst[2], __fdividef(error, 1.0f + candidate));
  worst[3] = fmaxf(worst[3], __fdividef(error, 1.0f + reference));
}

// Division is the scarce unit. Here it waits for a new worst case, which is soon rare.
__device__ __forceinline__ void record_spread(float* worst, float error, float reference) {
  const float scales[] = {fmaxf(1.0f, reference), 1e-3f + reference, 1e-1f + reference, 1e1f + reference};
  bool worse = false;
#pragma unroll
  for (int i = 0; i < 4; ++i) worse |= error > worst[i] * scales[i];
  if (!worse) return;
#pragma unroll
  for (int i = 0; i < 4; ++i) worst[i] = fmaxf(worst[i], __fdividef(error, scales[i]));
}

__device__ __forceinline__ void count_beyond(unsigned* counts, float error, float candidate, float reference) {
  const float needed = __fdividef(error, 1.0f + reference);
  const float tolerances[] = {1e-1f, 1e-2f, 1e-3f, 1e-4f, 1e-5f};
#pragma unroll
  for (int i = 0; i < kNans; ++i) counts[kBeyond + i] += needed > tolerances[i];
  counts[kNans] += candidate != candidate;
}

__device__ __forceinline__ float magnitude(float x) { return x == x ? fabsf(x) : INFINITY; }

template <class T>
__global__ void __launch_bounds__(kThreads) compare_kernel(const T* __restrict__ candidate, const T* __restrict__ pytorch,
                                                           const double* __restrict__ exact, long count, float floor,
                                                           float smallest, unsigned long long* found) {
  float worst[kFigures] = {};
  unsigned counts[kCounts] = {};
  const long stride = (long)gridDim.x * kThreads * kInFlight;
  for (long first = (long)blockIdx.x * kThreads * kInFlight + threadIdx.x; first < count; first += stride) {
    T got[kInFlight], theirs[kInFlight];
    double expected[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const long index = min(first + i * kThreads, count - 1);  // the tail loads the last element again
      got[i] = candidate[index], theirs[i] = pytorch[index], expected[i] = exact ? exact[index] : NAN;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads >= count) break;
      const float size = fminf(magnitude(float(got[i])), FLT_MAX);
      worst[kLargest] = fmaxf(worst[kLargest], size);
      const float apart = sizeof(T) == 8 ? float(double(got[i]) - double(theirs[i])) : float(got[i]) - float(theirs[i]);
      record_distance(worst + kToPyTorch, magnitude(apart), size, fabsf(float(theirs[i])));
      record_spread(worst + kEither, magnitude(apart), fabsf(float(theirs[i])));
      count_beyond(counts, magnitude(apart), float(got[i]), fabsf(float(theirs[i])));
      const float wanted = fabsf(float(expected[i]));
      if (wanted != wanted) continue;  // the oracle's mark for an element that rounding may legally change
      const float error = magnitude(float(double(got[i]) - expected[i]));
      record_distance(worst + kToFloat64, error, size, wanted);
      worst[kErrorUlp] = fmaxf(worst[kErrorUlp], __fdividef(error, fmaxf(wanted, floor)));
      if (wanted > smallest) worst[kRelativeUlp] = fmaxf(worst[kRelativeUlp], __fdividef(error, wanted));
    }
  }
  // Non-negative floats order as their bits do.
#if __CUDA_ARCH__ >= 800 && !defined(KG_EMULATED)
  const bool reports = threadIdx.x % 32 == 0;
#pragma unroll
  for (int i = 0; i < kFigures; ++i) worst[i] = __uint_as_float(__reduce_max_sync(~0u, __float_as_uint(worst[i])));
#pragma unroll
  for (int i = 0; i < kCounts; ++i) counts[i] = __reduce_add_sync(~0u, counts[i]);
#else
  const bool reports = true;  // on the emulator an atomic is free, and a shuffle is not
#endif
  if (!reports) return;
#pragma unroll
  for (int i = 0; i < kFigures; ++i) {
    const unsigned long long bits = __float_as_uint(worst[i]);
    if (bits > found[i]) atomicMax(found + i, bits);
  }
#pragma unroll
  for (int i = 0; i < kCounts; ++i)
    if (counts[i]) atomicAdd(found + kFigures + i, (unsigned long long)counts[i]);
}

// Each word is scrambled with its place, so the sum is the same in any order, and no two changes cancel but by luck.
template <class Word>
__global__ void __launch_bounds__(kThreads) fingerprint_kernel(const Word* __restrict__ words, long count,
                                                               unsigned long long salt, unsigned long long* total) {
  constexpr int kWords = 2 * kInFlight;
  unsigned long long sum = 0;
  const long stride = (long)gridDim.x * kThreads * kWords;
  for (long first = (long)blockIdx.x * kThreads * kWords + threadIdx.x; first < count; first += stride) {
    Word loaded[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) loaded[i] = first + i * kThreads < count ? words[first + i * kThreads] : 0;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const unsigned long long spread = ((salt + first + i * kThreads) << 32 | loaded[i]) * 0x9E3779B97F4A7C15ull;
      sum += (spread ^ spread >> 32) * (spread | 1);
    }
  }
#if __CUDA_ARCH__ >= 800 && !defined(KG_EMULATED)
  for (int apart = 16; apart; apart /= 2) sum += __shfl_down_sync(~0u, sum, apart);
  if (threadIdx.x % 32) return;
#endif
  atomicAdd(total, sum);
}

// A thread takes one column of values[rows][length][columns] from end to end, in float32.
__global__ void __launch_bounds__(32, 1) running_kernel(const float* __restrict__ values, float* __restrict__ results,
                                                        long rows, long length, long columns, bool multiply,
                                                        bool keep_all) {
  const long thread = (long)blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= rows * columns) return;
  const long start = thread / columns * length * columns + thread % columns;
  float running = multiply ? 1.0f : 0.0f;
  if (!keep_all) {
    long i = 0;
    for (; i + kAhead <= length; i += kAhead) {
      float loaded[kAhead];
#pragma unroll
      for (int j = 0; j < kAhead; ++j) loaded[j] = values[start + (i + j) * columns];
#pragma unroll
      for (int j = 0; j < kAhead; ++j) running += loaded[j];
    }
    for (; i < length; ++i) running += values[start + i * columns];
    results[thread] = running;
    return;
  }
#pragma unroll 8
  for (long i = 0; i < length; ++i) {
    const long index = start + i * columns;
    results[index] = running = multiply ? running * values[index] : running + values[index];
  }
}

// The same sum of one long row. One thread still adds, but its block fetches for it: alone it would wait on each load.
__global__ void long_sum_kernel(const float* __restrict__ values, float* __restrict__ results, long length) {
  float running = 0.0f;
#ifdef KG_EMULATED  // where a load costs nothing, and a store to shared memory a switch of threads
  if (threadIdx.x == 0)
    for (long i = 0; i < length; ++i) running += values[blockIdx.x * length + i];
#else
  __shared__ float tile[kTile];
  for (long first = 0; first < length; first += kTile) {
    for (int i = threadIdx.x; i < kTile; i += kThreads)
      tile[i] = first + i < length ? values[blockIdx.x * length + first + i] : 0.0f;
    __syncthreads();
    if (threadIdx.x == 0) {
#pragma unroll 64
      for (int i = 0; i < kTile; ++i) running += tile[i];
    }
    __syncthreads();
  }
#endif
  if (threadIdx.x == 0) results[blockIdx.x] = running;
}

// And its running sums or products.
__global__ void long_scan_kernel(const float* __restrict__ values, float* __restrict__ results, long length,
                                 bool multiply) {
  __shared__ float tile[kTile];
  float running = multiply ? 1.0f : 0.0f;
  for (long first = blockIdx.x * length, end = first + length; first < end; first += kTile) {
    for (int i = threadIdx.x; i < kTile; i += blockDim.x) tile[i] = first + i < end ? values[first + i] : 0.0f;
    __syncthreads();
    if (threadIdx.x == 0) {
#pragma unroll 64
      for (int i = 0; i < kTile; ++i) tile[i] = running = multiply ? running * tile[i] : running + tile[i];
    }
    __syncthreads();
    for (int i = threadIdx.x; i < kTile && first + i < end; i += blockDim.x) results[first + i] = tile[i];
  }
}

static int blocks_for(long count) {
  const long most_blocks = 32L * at::cuda::getCurrentDeviceProperties()->multiProcessorCount;
  return std::min(most_blocks, at::ceil_div(count, 64L * kThreads * kInFlight));
}

void compare(torch::Tensor candidate, torch::Tensor pytorch, std::optional<torch::Tensor> exact, double floor,
             double smallest, torch::Tensor found) {
  const long count = candidate.numel();
  const int blocks = blocks_for(count);
  auto launch = [&] (auto zero) {
    using T = decltype(zero);
    compare_kernel<T><<<blocks, kThreads>>>(candidate.data_ptr<T>(), pytorch.data_ptr<T>(),
                                            exact ? exact->data_ptr<double>() : nullptr, count, floor, smallest,
                                            (unsigned long long*)found.data_ptr<int64_t>());
  };
  switch (candidate.scalar_type()) {
    case torch::kFloat: return launch(float());
    case torch::kHalf: return launch(at::Half());
    case torch::kBFloat16: return launch(at::BFloat16());
    case torch::kLong: return launch(int64_t());
    default: return launch(double());
  }
}

void fingerprint(torch::Tensor bytes, int64_t salt, torch::Tensor total) {
  auto launch = [&] (auto zero) {
    using Word = decltype(zero);
    const long count = bytes.numel() / sizeof(Word);
    fingerprint_kernel<Word><<<blocks_for(count), kThreads>>>((const Word*)bytes.data_ptr<uint8_t>(), count, salt,
                                                              (unsigned long long*)total.data_ptr<int64_t>());
  };
  bytes.numel() % 4 ? launch(uint8_t()) : launch(unsigned());
}

void running(torch::Tensor values, torch::Tensor results, bool multiply, bool keep_all) {
  const long threads = values.size(0) * values.size(2);
  if (!keep_all && values.size(2) == 1 && values.size(1) >= 8 * kTile) {
    long_sum_kernel<<<threads, kThreads>>>(values.data_ptr<float>(), results.data_ptr<float>(), values.size(1));
    return;
  }
  if (keep_all && values.size(2) == 1 && values.size(1) >= kLongScan) {
    long_scan_kernel<<<threads, kThreads>>>(values.data_ptr<float>(), results.data_ptr<float>(), values.size(1),
                                            multiply);
    return;
  }
  running_kernel<<<at::ceil_div(threads, 32L), 32>>>(values.data_ptr<float>(), results.data_ptr<float>(), values.size(0),
                                                     values.size(1), values.size(2), multiply, keep_all);
}
