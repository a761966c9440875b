// Blocks and warp tiles. Grid-wide groups need all blocks at once, which the emulator doesn't do.
#pragma once

namespace cooperative_groups {

struct thread_block {
  static void sync() { __syncthreads(); }
  static unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
  static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned num_threads() { return size(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
};
inline thread_block this_thread_block() { return {}; }

template <unsigned Size, class Parent = void> struct thread_block_tile {
  static_assert(Size <= 32, "tiles wider than a warp are not emulated");
  static unsigned mask() { return unsigned((1ull << Size) - 1) << (kg_lane & -Size); }
  static constexpr unsigned size() { return Size; }
  static constexpr unsigned num_threads() { return Size; }
  static unsigned thread_rank() { return kg_lane % Size; }
  static unsigned meta_group_rank() { return thread_block::thread_rank() / Size; }
  static unsigned meta_group_size() { return (thread_block::size() + Size - 1) / Size; }
  static void sync() { __syncwarp(mask()); }
  template <class T> static T shfl(T value, int lane) { return __shfl_sync(mask(), value, lane, Size); }
  template <class T> static T shfl_down(T value, unsigned delta) { return __shfl_down_sync(mask(), value, delta, Size); }
  template <class T> static T shfl_up(T value, unsigned delta) { return __shfl_up_sync(mask(), value, delta, Size); }
  template <class T> static T shfl_xor(T value, int bits) { return __shfl_xor_sync(mask(), value, bits, Size); }
  static int any(int vote) { return __any_sync(mask(), vote); }
  static int all(int vote) { return __all_sync(mask(), vote); }
  static unsigned ballot(int vote) { return __ballot_sync(mask(), vote) >> (kg_lane & -Size); }
};
template <unsigned Size> thread_block_tile<Size> tiled_partition(const thread_block&) { return {}; }

template <class Group> void sync(const Group& group) { group.sync(); }

template <class Group> void memcpy_async(const Group& group, void* to, const void* from, size_t bytes) {
  for (size_t at = group.thread_rank() * kg::kMaxCopyBytes; at < bytes; at += group.size() * kg::kMaxCopyBytes)
    kg_start_copy((char*)to + at, (const char*)from + at, std::min(kg::kMaxCopyBytes, bytes - at), 0);
  kg_commit_copies();
}
template <unsigned Pending, class Group> void wait_prior(const Group& group) {
  kg_land_copies(Pending);
  group.sync();
}
template <class Group> void wait(const Group& group) { wait_prior<0>(group); }

template <class T> struct plus { T operator()(T a, T b) const { return a + b; } };
template <class T> struct less { T operator()(T a, T b) const { return b < a ? b : a; } };
template <class T> struct greater { T operator()(T a, T b) const { return a < b ? b : a; } };

template <class Tile, class T, class Combine> T reduce(const Tile& tile, T value, Combine combine) {
  for (int bits = Tile::size() / 2; bits > 0; bits /= 2) value = combine(value, tile.shfl_xor(value, bits));
  return value;
}

}  // namespace cooperative_groups
