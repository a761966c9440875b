// CUB's block and warp reductions and scans. As in CUB, storage may be reused only after a barrier.
#pragma once
#include "cooperative_groups.h"

namespace cub {

template <class T, int Threads, int... Tuning> class BlockScan {
 public:
  struct TempStorage { T values[Threads]; };
  explicit BlockScan(TempStorage& storage) : values_(storage.values) {}

  template <class Combine> void InclusiveScan(T value, T& result, Combine combine, T& total) {
    const int rank = cooperative_groups::thread_block::thread_rank();
    values_[rank] = value;
    __syncthreads();
    if (rank == 0)
      for (int step = 1; step < Threads; step *= 2)
        for (int i = Threads - 1; i >= step; --i) values_[i] = combine(values_[i - step], values_[i]);
    __syncthreads();
    result = values_[rank];
    total = values_[Threads - 1];
  }
  template <class Combine> void InclusiveScan(T value, T& result, Combine combine) {
    T total;
    InclusiveScan(value, result, combine, total);
  }
  void InclusiveSum(T value, T& result, T& total) { InclusiveScan(value, result, cooperative_groups::plus<T>(), total); }
  void InclusiveSum(T value, T& result) { InclusiveScan(value, result, cooperative_groups::plus<T>()); }
  void ExclusiveSum(T value, T& result, T& total) {
    InclusiveSum(value, result, total);
    const int rank = cooperative_groups::thread_block::thread_rank();
    result = rank ? values_[rank - 1] : T(0);
  }
  void ExclusiveSum(T value, T& result) {
    T total;
    ExclusiveSum(value, result, total);
  }

 private:
  T* values_;
};

// Only the first thread gets the result.
template <class T, int Threads> class BlockReduce {
 public:
  struct TempStorage { T values[Threads]; };
  explicit BlockReduce(TempStorage& storage) : values_(storage.values) {}

  template <class Combine> T Reduce(T value, Combine combine, int valid = Threads) {
    const int rank = cooperative_groups::thread_block::thread_rank();
    values_[rank] = value;
    __syncthreads();
    if (rank != 0) return value;
    valid = min(valid, Threads);
    for (int step = 1; step < valid; step *= 2)
      for (int i = 0; i + step < valid; i += 2 * step) values_[i] = combine(values_[i], values_[i + step]);
    return values_[0];
  }
  T Sum(T value, int valid = Threads) { return Reduce(value, cooperative_groups::plus<T>(), valid); }

 private:
  T* values_;
};

template <class T, int Lanes = 32> struct WarpReduce {
  struct TempStorage {};
  explicit WarpReduce(TempStorage&) {}
  template <class Combine> T Reduce(T value, Combine combine) {
    return cooperative_groups::reduce(cooperative_groups::thread_block_tile<Lanes>(), value, combine);
  }
  T Sum(T value) { return Reduce(value, cooperative_groups::plus<T>()); }
};

}  // namespace cub
