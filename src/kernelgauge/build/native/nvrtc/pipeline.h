// Under NVRTC, CUDA's header declares these two types for itself, and not as the host's compiler has them.
#pragma once
#define uint64_t kg_pipeline_uint64_t
#define uintptr_t kg_pipeline_uintptr_t
#include <cuda_pipeline_primitives.h>
#undef uint64_t
#undef uintptr_t
