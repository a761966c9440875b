// The parts of CUB that run inside a kernel. Its device-wide algorithms are host code, which NVRTC can't compile.
#pragma once
// CUB brings its own 64-bit types into the global namespace, as `long long`. The prelude's are `long`.
#define int64_t kg_cccl_int64_t
#define uint64_t kg_cccl_uint64_t
#define intptr_t kg_cccl_intptr_t
#define uintptr_t kg_cccl_uintptr_t
#include <cuda/std/cstdint>
#undef int64_t
#undef uint64_t
#undef intptr_t
#undef uintptr_t
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
