// What CUB's block and warp primitives share. Each one's own header is included where a source names it.
// Its device-wide algorithms are host code, which NVRTC can't compile.
#pragma once
#include "cccl.h"

#include <cub/block/block_reduce.cuh>
