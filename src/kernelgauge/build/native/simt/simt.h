// CUDA's device language for the host's compiler. Each thread of a block is a fiber of the emulator's runtime.
#pragma once

#include "../shared/lean_math.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>

#define __CUDA_ARCH__ 900
#define __CUDACC__ 1
#define KG_EMULATED 1
#define __host__
#define __device__
#define __global__
#define __constant__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define KG_INLINE inline __attribute__((always_inline))  // for what runs once an element: -O1 would leave a call
#define __noinline__
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
#define __trap kg_trap
#undef assert
#define assert(condition) ((condition) ? (void)0 : kg_trap())
#define CUDA_KERNEL_ASSERT assert

#include "../shared/aten_types.h"
#include "../shared/min_max.h"
#include "vectors.h"
#include "abi.h"
#include "threads.h"
#include "atomics.h"
#include "rounding.h"
#include "intrinsics.h"
#include "half.h"
#include "fp8.h"
#include "entries.h"
