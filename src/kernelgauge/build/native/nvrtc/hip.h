// HIP's device code for NVRTC.
#pragma once
#include "../shared/hip.h"

__device__ inline unsigned __lane_id() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % KG_LANES;
}

namespace kg {

#if KG_LANES == 32
template <class T> __device__ T whole(T operand) { return operand; }
#else
// This build never runs: its machine code tells which of the emulator's mutants are the same. So no lane's number and no
// mask may be cut to what a warp of 32 would use.
__device__ volatile unsigned long long sink;
template <class T> __device__ T whole(T operand) {
  sink = operand;
  return sink;
}
#endif

#define KG_SHUFFLE(name, instruction)                                                                        \
  template <class T> __device__ auto name(unsigned long long mask, T value, int by, int width = KG_LANES) {  \
    return instruction(unsigned(whole(mask)), value, whole(by), whole(width) < 32 ? width : 32);             \
  }
KG_SHUFFLE(shuffle_from, __shfl_sync) KG_SHUFFLE(shuffle_down, __shfl_down_sync)
KG_SHUFFLE(shuffle_up, __shfl_up_sync) KG_SHUFFLE(shuffle_xor, __shfl_xor_sync)

__device__ inline unsigned long long ballot(unsigned long long mask, int vote) {
  return whole<unsigned long long>(__ballot_sync(unsigned(whole(mask)), vote));
}
__device__ inline unsigned long long active_lanes() { return whole<unsigned long long>(__activemask()); }

}  // namespace kg

#define __activemask kg::active_lanes
#include "../shared/wavefront.h"
