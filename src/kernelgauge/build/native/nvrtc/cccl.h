// Before CUB and CUDA's standard library. Under NVRTC they make int64_t a long long, and the host's is a long.
#pragma once
#define int64_t kg_cccl_int64_t
#define uint64_t kg_cccl_uint64_t
#define intptr_t kg_cccl_intptr_t
#define uintptr_t kg_cccl_uintptr_t
#include <cuda/std/cstdint>
#undef int64_t
#undef uint64_t
#undef intptr_t
#undef uintptr_t

#include "libc/stdint.h"

#ifdef _CCCL_BEGIN_NAMESPACE_CUDA_STD  // its newer name
_CCCL_BEGIN_NAMESPACE_CUDA_STD using ::int64_t, ::uint64_t, ::intptr_t, ::uintptr_t; _CCCL_END_NAMESPACE_CUDA_STD
#else
_LIBCUDACXX_BEGIN_NAMESPACE_STD using ::int64_t, ::uint64_t, ::intptr_t, ::uintptr_t; _LIBCUDACXX_END_NAMESPACE_STD
#endif
