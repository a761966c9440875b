// CUB's block and warp primitives. As in CUB, storage may be reused only after a barrier.
// The choice of algorithm changes no result, but for the order of the items that a load or a store gives each thread.
#pragma once
#include "cooperative_groups.h"

namespace cub {

struct NullType {};
struct Sum { template <class T> T operator()(T a, T b) const { return a + b; } };
struct Max { template <class T> T operator()(T a, T b) const { return a < b ? b : a; } };
struct Min { template <class T> T operator()(T a, T b) const { return b < a ? b : a; } };

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };
enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
#define KG_ARRANGEMENTS(P) P##_DIRECT, P##_STRIPED, P##_VECTORIZE, P##_TRANSPOSE, P##_WARP_TRANSPOSE
enum BlockLoadAlgorithm { KG_ARRANGEMENTS(BLOCK_LOAD) };
enum BlockStoreAlgorithm { KG_ARRANGEMENTS(BLOCK_STORE) };

inline int kg_rank() { return cooperative_groups::thread_block::thread_rank(); }

// Where a thread's item stands in the block's tile.
template <int Threads, int Items> int kg_place(int item, bool striped) {
  return striped ? item * Threads + kg_rank() : kg_rank() * Items + item;
}

template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1> class BlockScan {
  static constexpr int Threads = X * Y * Z;

 public:
  struct TempStorage { T values[Threads]; };
  explicit BlockScan(TempStorage& storage) : values_(storage.values) {}

  template <class Combine> void InclusiveScan(T value, T& result, Combine combine, T& total) {
    values_[kg_rank()] = value;
    __syncthreads();
    if (kg_rank() == 0)
      for (int step = 1; step < Threads; step *= 2)
        for (int i = Threads - 1; i >= step; --i) values_[i] = combine(values_[i - step], values_[i]);
    __syncthreads();
    result = values_[kg_rank()];
    total = values_[Threads - 1];
  }
  template <int Items, class Combine> void InclusiveScan(T (&in)[Items], T (&out)[Items], Combine combine, T& total) {
    out[0] = in[0];
    for (int i = 1; i < Items; ++i) out[i] = combine(out[i - 1], in[i]);
    T unused;
    InclusiveScan(out[Items - 1], unused, combine, total);
    for (int i = 0; i < Items && kg_rank(); ++i) out[i] = combine(values_[kg_rank() - 1], out[i]);
  }
  template <class Combine> void ExclusiveScan(T value, T& result, T first, Combine combine, T& total) {
    InclusiveScan(value, result, combine, total);
    result = kg_rank() ? combine(first, values_[kg_rank() - 1]) : first;
  }
  template <int Items, class Combine>
  void ExclusiveScan(T (&in)[Items], T (&out)[Items], T first, Combine combine, T& total) {
    T before = in[0];
    for (int i = 1; i < Items; ++i) before = combine(before, in[i]);
    ExclusiveScan(before, before, first, combine, total);
    for (int i = 0; i < Items; ++i) out[i] = std::exchange(before, combine(before, in[i]));
  }

  template <class In, class Out, class Combine> void InclusiveScan(In&& in, Out& out, Combine combine) {
    T total;
    InclusiveScan(in, out, combine, total);
  }
  template <class In, class Out, class Combine> void ExclusiveScan(In&& in, Out& out, T first, Combine combine) {
    T total;
    ExclusiveScan(in, out, first, combine, total);
  }
  template <class In, class Out, class... Total> void InclusiveSum(In&& in, Out& out, Total&... total) {
    InclusiveScan(in, out, cooperative_groups::plus<T>(), total...);
  }
  template <class In, class Out, class... Total> void ExclusiveSum(In&& in, Out& out, Total&... total) {
    ExclusiveScan(in, out, T(0), cooperative_groups::plus<T>(), total...);
  }

 private:
  T* values_;
};

// Only the first thread gets the result.
template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1> class BlockReduce {
  static constexpr int Threads = X * Y * Z;

 public:
  struct TempStorage { T values[Threads]; };
  explicit BlockReduce(TempStorage& storage) : values_(storage.values) {}

  template <class Combine> T Reduce(T value, Combine combine, int valid = Threads) {
    values_[kg_rank()] = value;
    __syncthreads();
    if (kg_rank() != 0) return value;
    valid = min(valid, Threads);
    for (int step = 1; step < valid; step *= 2)
      for (int i = 0; i + step < valid; i += 2 * step) values_[i] = combine(values_[i], values_[i + step]);
    return values_[0];
  }
  template <int Items, class Combine> T Reduce(T (&items)[Items], Combine combine) {
    T own = items[0];
    for (int i = 1; i < Items; ++i) own = combine(own, items[i]);
    return Reduce(own, combine);
  }
  T Sum(T value, int valid = Threads) { return Reduce(value, cooperative_groups::plus<T>(), valid); }
  template <int Items> T Sum(T (&items)[Items]) { return Reduce(items, cooperative_groups::plus<T>()); }

 private:
  T* values_;
};

template <class T, int Threads, int Items, BlockLoadAlgorithm How = BLOCK_LOAD_DIRECT> struct BlockLoad {
  struct TempStorage {};
  BlockLoad() = default;
  explicit BlockLoad(TempStorage&) {}
  template <class From> void Load(From from, T (&items)[Items], int valid = Threads * Items) {
    for (int i = 0; i < Items; ++i)
      if (const int place = kg_place<Threads, Items>(i, How == BLOCK_LOAD_STRIPED); place < valid) items[i] = from[place];
    if (How == BLOCK_LOAD_TRANSPOSE) __syncthreads();
  }
  template <class From, class Padding> void Load(From from, T (&items)[Items], int valid, Padding padding) {
    for (T& item : items) item = padding;
    Load(from, items, valid);
  }
};

template <class T, int Threads, int Items, BlockStoreAlgorithm How = BLOCK_STORE_DIRECT> struct BlockStore {
  struct TempStorage {};
  BlockStore() = default;
  explicit BlockStore(TempStorage&) {}
  template <class To> void Store(To to, T (&items)[Items], int valid = Threads * Items) {
    if (How == BLOCK_STORE_TRANSPOSE) __syncthreads();
    for (int i = 0; i < Items; ++i)
      if (const int place = kg_place<Threads, Items>(i, How == BLOCK_STORE_STRIPED); place < valid) to[place] = items[i];
  }
};

// Stable in both directions. Its storage is no larger than CUB's: keys and values pass through it in turn.
template <class Key, int Threads, int Items, class Value = NullType, int RadixBits = 4, bool Memoize = true,
          BlockScanAlgorithm = BLOCK_SCAN_WARP_SCANS>
class BlockRadixSort {
  static constexpr int Count = Threads * Items, Bits = 8 * sizeof(Key);

 public:
  struct TempStorage { alignas(8) char bytes[Count * std::max(sizeof(Key), sizeof(Value))]; };
  explicit BlockRadixSort(TempStorage& storage) : bytes_(storage.bytes) {}

#define KG_SORT(name, descending, striped)                                                  \
  void name(Key (&keys)[Items], int first_bit = 0, int end_bit = Bits) {                    \
    sort(keys, nullptr, first_bit, end_bit, descending, striped);                           \
  }                                                                                         \
  void name(Key (&keys)[Items], Value (&values)[Items], int first_bit = 0, int end_bit = Bits) { \
    sort(keys, values, first_bit, end_bit, descending, striped);                            \
  }
  KG_SORT(Sort, false, false) KG_SORT(SortBlockedToStriped, false, true)
  KG_SORT(SortDescending, true, false) KG_SORT(SortDescendingBlockedToStriped, true, true)

 private:
  // An unsigned number that is ordered as the key is. The two zeros of a float are equal.
  static unsigned long long digits(const Key& key, int first_bit, int end_bit) {
    constexpr unsigned long long sign = 1ull << (Bits - 1);
    unsigned long long bits = 0;
    memcpy(&bits, &key, sizeof(Key));
    if constexpr (!std::is_integral_v<Key>) bits = bits > sign ? ~bits : bits | sign;
    else if constexpr (std::is_signed_v<Key>) bits ^= sign;
    return end_bit > first_bit ? bits << (64 - end_bit) >> (64 - end_bit + first_bit) : 0;
  }

  void sort(Key* keys, Value* values, int first_bit, int end_bit, bool descending, bool striped) {
    Key* all = (Key*)bytes_;
    int places[Items];
    for (int i = 0; i < Items; ++i) all[kg_rank() * Items + i] = keys[i];
    __syncthreads();
    for (int i = 0; i < Items; ++i) {
      const unsigned long long own = digits(keys[i], first_bit, end_bit);
      places[i] = 0;
      for (int other = 0; other < Count; ++other) {
        const unsigned long long theirs = digits(all[other], first_bit, end_bit);
        places[i] += theirs == own ? other < kg_rank() * Items + i : (theirs < own) != descending;
      }
    }
    move(keys, places, striped);
    if (values) move(values, places, striped);
  }

  template <class T> void move(T* items, const int* places, bool striped) {
    __syncthreads();
    for (int i = 0; i < Items; ++i) ((T*)bytes_)[places[i]] = items[i];
    __syncthreads();
    for (int i = 0; i < Items; ++i) items[i] = ((T*)bytes_)[kg_place<Threads, Items>(i, striped)];
  }

  char* bytes_;
};

template <class T, int Lanes = 32> struct WarpReduce {
  struct TempStorage {};
  explicit WarpReduce(TempStorage&) {}
  template <class Combine> T Reduce(T value, Combine combine) {
    return cooperative_groups::reduce(cooperative_groups::thread_block_tile<Lanes>(), value, combine);
  }
  T Sum(T value) { return Reduce(value, cooperative_groups::plus<T>()); }
};

template <class T, int Lanes = 32> struct WarpScan {
  using Tile = cooperative_groups::thread_block_tile<Lanes>;
  struct TempStorage {};
  explicit WarpScan(TempStorage&) {}
  template <class Combine> void InclusiveScan(T value, T& result, Combine combine) {
    for (unsigned step = 1; step < Lanes; step *= 2)
      if (const T before = Tile::shfl_up(value, step); Tile::thread_rank() >= step) value = combine(before, value);
    result = value;
  }
  void InclusiveSum(T value, T& result) { InclusiveScan(value, result, cooperative_groups::plus<T>()); }
  void ExclusiveSum(T value, T& result) {
    InclusiveSum(value, value);
    value = Tile::shfl_up(value, 1);
    result = Tile::thread_rank() ? value : T(0);
  }
};

}  // namespace cub
