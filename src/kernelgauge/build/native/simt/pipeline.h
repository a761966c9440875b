// <cuda_pipeline_primitives.h>. As with a store to shared memory, a warp's lanes take each step together.
#pragma once

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zero_bytes = 0) {
  if ((bytes != 4 && bytes != 8 && bytes != 16) || zero_bytes > bytes || !kg_is_shared(to)) kg_trap();
  if (((uintptr_t)to | (uintptr_t)from) % bytes) __builtin_trap();  // reported as a misaligned address
  kg_converge();
  kg_start_copy(to, from, bytes, zero_bytes);
}

inline void __pipeline_commit() { kg_commit_copies(); }

inline void __pipeline_wait_prior(size_t pending) {
  kg_land_copies(std::min<size_t>(pending, 8));  // CUDA's header stops counting there
  kg_converge();
}
