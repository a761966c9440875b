// Barriers, shared memory and warp operations.
#pragma once

inline int __syncthreads_count(int vote) { return kg_barrier(vote != 0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __syncthreads() { __syncthreads_count(0); }

// One fiber runs at a time, so only the compiler could reorder accesses.
#define KG_KEEP_ORDER asm volatile("" ::: "memory")
inline void __threadfence() {
  ++kg_fences;
  KG_KEEP_ORDER;
}
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { kg_pause(); }

// There is no clock, but a thread that waits for one must get on.
inline long long clock64() {
  static long long ticks;
  return ticks += 1000;
}

// A grid ends before the next one starts.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}

inline size_t __cvta_generic_to_shared(const void* pointer) { return kg_shared_address(pointer); }
inline void* __cvta_shared_to_generic(size_t address) { return kg_shared_pointer(address); }
inline size_t __cvta_generic_to_global(const void* pointer) { return size_t(pointer); }
inline void* __cvta_global_to_generic(size_t address) { return (void*)address; }
inline unsigned __isShared(const void* pointer) { return kg_is_shared(pointer); }

#define KG_ENTER_KERNEL
#define KG_ENTER_BODY
#define KG_TICK (--kg_trips_to_pause < 0 ? kg_pause() : (void)0)

namespace kg {

template <class Declaration> Declaration& shared() {
  static SharedSlot slot;
  return *(Declaration*)(slot.launch == kg_launch ? slot.address : kg_allocate_shared(&slot, sizeof(Declaration)));
}

template <class Array> std::remove_extent_t<Array>*& dynamic_shared() {
  return (std::remove_extent_t<Array>*&)kg_dynamic_shared;
}

// Warp-synchronous code on volatile memory counts on every lane loading before any lane stores.
template <class T> T in_lockstep(T loaded) {
  kg_converge();
  return loaded;
}

// Lives from the load of a plain read-modify-write to the end of its statement. See emulator/updates.cpp.
template <class T> struct Updating {
  T& target;
  unsigned long long before = watched() ? kg_begin_update((void*)&target, sizeof(T)) : 0;
  KG_INLINE ~Updating() {
    if (watched()) kg_end_update((void*)&target, sizeof(T), before);
  }
  // Not in the thread's own stack, which a later thread will reuse.
  KG_INLINE bool watched() const {
    return sizeof(T) <= 8 && uintptr_t(&target) - uintptr_t(this) + kStackBytes > 2 * kStackBytes;
  }
};
template <class T> KG_INLINE Updating<T> updating(T& target) { return {target}; }

template <class T> const WarpValues& meet(unsigned long long mask, const T& value) {
  static_assert(sizeof(T) <= 8, "a warp operation carries at most 64 bits");
  unsigned long long bits = 0;
  memcpy(&bits, (const void*)&value, sizeof(T));
  return *kg_meet_warp(mask, bits);
}

template <class T> T value_of(const WarpValues& warp, int lane) {
  T value;
  memcpy((void*)&value, warp.present >> lane & 1 ? &warp.values[lane] : &kg_undefined, sizeof(T));
  return value;
}

// CUDA has no overloads for types narrower than int.
template <class T> using Shuffled = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, int, T>;

// A source past the end of the lane's own segment gives the lane its own value back.
template <class T> T shuffle(unsigned long long mask, T value, int source, int width) {
  const int last = kg_lane | (width - 1);
  const WarpValues& warp = meet(mask, value);
  if (source < 0 || source > last || source >= warpSize) source = kg_lane;
  // A converged warp on a GPU gets away with a mask that leaves out either lane, but CUDA doesn't promise it.
  if (kg_undefined && !(mask >> kg_lane & mask >> source & 1)) memset((void*)&value, int(kg_undefined), sizeof(T));
  else if (source != kg_lane) value = value_of<T>(warp, source);
  return value;
}

template <class T, class Combine> T reduce_lanes(unsigned long long mask, T value, Combine combine) {
  const WarpValues& warp = meet(mask, value);
  for (int lane = 0; lane < warpSize; ++lane)
    if (lane != kg_lane && (warp.present & mask) >> lane & 1) value = combine(value, value_of<T>(warp, lane));
  return value;
}

}  // namespace kg

template <class T> auto __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return kg::shuffle<kg::Shuffled<T>>(mask, value, (kg_lane & -width) | (lane & (width - 1)), width);
}
template <class T> auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return kg::shuffle<kg::Shuffled<T>>(mask, value, kg_lane + (delta & (warpSize - 1)), width);
}
template <class T> auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int source = kg_lane - (delta & (warpSize - 1));
  return kg::shuffle<kg::Shuffled<T>>(mask, value, source < (kg_lane & -width) ? -1 : source, width);
}
template <class T> auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  return kg::shuffle<kg::Shuffled<T>>(mask, value, kg_lane ^ (bits & (warpSize - 1)), width);
}

inline void __syncwarp(unsigned mask = 0xFFFFFFFFu) { kg::meet(mask, 0); }
inline unsigned __activemask() { return kg::meet(0, 0).present; }

#define KG_REDUCE_LANES(name, expression)                   \
  template <class T> T name(unsigned mask, T value) {       \
    return kg::reduce_lanes(mask, value, [](T a, T b) -> T { return expression; }); \
  }
KG_REDUCE_LANES(__reduce_add_sync, a + b) KG_REDUCE_LANES(__reduce_min_sync, min(a, b))
KG_REDUCE_LANES(__reduce_max_sync, max(a, b)) KG_REDUCE_LANES(__reduce_and_sync, a & b)
KG_REDUCE_LANES(__reduce_or_sync, a | b) KG_REDUCE_LANES(__reduce_xor_sync, a ^ b)

inline unsigned __ballot_sync(unsigned mask, int vote) { return __reduce_or_sync(mask, unsigned(vote != 0) << kg_lane); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  const kg::WarpValues& warp = kg::meet(mask, value);
  unsigned same = 0;
  for (int lane = 0; lane < warpSize; ++lane) same |= unsigned(warp.values[lane] == warp.values[kg_lane]) << lane;
  return same & warp.present & mask;
}
