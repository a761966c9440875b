// What host and device code of a HIP source both see. build/hip.py defines KG_LANES, and respells warpSize.
#pragma once

constexpr int kg_wavefront = KG_LANES;
#define C10_WARP_SIZE KG_LANES
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#ifndef __HIPCC_RTC__
#define __HIPCC__ 1
#define __AMDGCN_WAVEFRONT_SIZE KG_LANES
#define __AMDGCN_WAVEFRONT_SIZE__ KG_LANES
#endif
