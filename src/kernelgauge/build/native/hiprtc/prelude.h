// NVRTC's prelude, for hipRTC. Its own `std` and integer types differ from release to release, so ours take other names.
#pragma once

#define std kg_std
#define int32_t kg_int32_t
#define int64_t kg_int64_t
#define uint32_t kg_uint32_t
#define uint64_t kg_uint64_t
#undef INT64_MAX
#include "../nvrtc/prelude.h"

#ifdef KG_LANES
#include "../shared/hip.h"
#else
#include "warps.h"

// The copy is done at once, so there is nothing to wait for.
__device__ inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zero_bytes = 0) {
  __builtin_memcpy(to, from, bytes - zero_bytes);
  __builtin_memset((char*)to + bytes - zero_bytes, 0, zero_bytes);
}
__device__ inline void __pipeline_commit() {}
__device__ inline void __pipeline_wait_prior(size_t) {}
#endif
