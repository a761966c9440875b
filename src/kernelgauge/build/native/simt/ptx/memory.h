// Loads, stores, atomics and asynchronous copies.
#pragma once

// Only bulk copies read it, but a kernel that takes one may never reach them.
typedef struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; } CUtensorMap;

namespace kg::ptx {

KG_INLINE char* generic(Bits address) { return (char*)address; }
KG_INLINE char* shared(Bits address) { return (char*)kg_shared_pointer(address); }
KG_INLINE Bits to_shared(Bits pointer) { return kg_shared_address((void*)pointer); }
KG_INLINE Bits from_shared(Bits address) { return bits(shared(address)); }

// The runtime reports this trap as a misaligned address.
KG_INLINE void require_aligned(const void* pointer, size_t bytes) {
  if (uintptr_t(pointer) % bytes) __builtin_trap();
}

template <class T, int Count> KG_INLINE Vector<Count> load(const char* from) {
  require_aligned(from, Count * sizeof(T));
  Vector<Count> values;
  for (int i = 0; i < Count; ++i) values[i] = bits(((const T*)from)[i]);
  return values;
}

template <class T, int Count> KG_INLINE void store(char* to, Vector<Count> values) {
  require_aligned(to, Count * sizeof(T));
  for (int i = 0; i < Count; ++i) ((T*)to)[i] = as<T>(values[i]);
}

template <class T, class Operation, int Count> Vector<Count> atomic(char* at, Vector<Count> values, Bits swapped_in = 0) {
  KG_IN_ATOMIC;
  KG_KEEP_ORDER;
  const Vector<Count> old = load<T, Count>(at);
  for (int i = 0; i < Count; ++i) values[i] = compute<T, Operation>(old[i], values[i], swapped_in);
  store<T>(at, values);
  return old;
}

// What is not read is filled with zeros. If nothing is, `from` may be any address.
inline void copy_async(char* to, const char* from, u32 bytes, u32 bytes_read) {
  if (bytes_read > bytes) kg_trap();
  if (!kg_is_shared(to)) to = nullptr;  // faults as an illegal address
  require_aligned(to, bytes);
  if (bytes_read) require_aligned(from, bytes);
  kg_converge();
  kg_start_copy(to, from, bytes, bytes - bytes_read);
}

inline void wait_group(u32 pending) {
  kg_land_copies(pending);
  kg_converge();
}

}  // namespace kg::ptx
