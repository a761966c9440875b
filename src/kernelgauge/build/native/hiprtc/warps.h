// CUDA source on an AMD GPU: each 32 lanes of a wavefront are a warp.
#pragma once

#define KG_WITHIN_WARP(name, shuffle)                                                      \
  template <class T> __device__ T name(unsigned, T value, int by, int width = 32) { \
    return shuffle(value, by, width);                                                      \
  }
KG_WITHIN_WARP(kg_shuffle, __shfl) KG_WITHIN_WARP(kg_shuffle_down, __shfl_down)
KG_WITHIN_WARP(kg_shuffle_up, __shfl_up) KG_WITHIN_WARP(kg_shuffle_xor, __shfl_xor)

#define __shfl_sync kg_shuffle
#define __shfl_down_sync kg_shuffle_down
#define __shfl_up_sync kg_shuffle_up
#define __shfl_xor_sync kg_shuffle_xor
#define warpSize 32
