// HIP's operations across a wavefront, over a compiler's own kg::shuffle_*, kg::ballot and __lane_id.
#pragma once

#define __shfl_sync kg::shuffle_from
#define __shfl_down_sync kg::shuffle_down
#define __shfl_up_sync kg::shuffle_up
#define __shfl_xor_sync kg::shuffle_xor
#define __shfl(...) __shfl_sync(~0ull, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(~0ull, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(~0ull, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(~0ull, __VA_ARGS__)

#define __ballot_sync kg::ballot
#define __any_sync(mask, ...) int(kg::ballot(mask, bool(__VA_ARGS__)) != 0)
#define __all_sync(mask, ...) int(kg::ballot(mask, !(__VA_ARGS__)) == 0)
#define __ballot(...) __ballot_sync(~0ull, __VA_ARGS__)
#define __ballot64 __ballot
#define __any(...) __any_sync(~0ull, __VA_ARGS__)
#define __all(...) __all_sync(~0ull, __VA_ARGS__)

// HIP's vectors have arithmetic, and CUDA's don't. These are templates so that a solution's own operators win.
namespace kg {
__device__ inline float2 spread(float2, float x) { return {x, x}; }
__device__ inline float4 spread(float4, float x) { return {x, x, x, x}; }
__device__ inline float2 spread(float2, float2 v) { return v; }
__device__ inline float4 spread(float4, float4 v) { return v; }
}  // namespace kg

#define KG_VECTOR_OPERATOR(V, op, ...)                                                               \
  template <class B> __device__ auto operator op(V a, B other) -> decltype(kg::spread(a, other)) {   \
    const V b = kg::spread(a, other);                                                                \
    return {__VA_ARGS__};                                                                            \
  }                                                                                                  \
  template <class = void> __device__ V operator op(float a, V b) { return kg::spread(b, a) op b; }   \
  template <class B> __device__ V& operator op##=(V& a, B b) { return a = a op b; }
#define KG_VECTOR_OPERATORS(op)                          \
  KG_VECTOR_OPERATOR(float2, op, a.x op b.x, a.y op b.y) \
  KG_VECTOR_OPERATOR(float4, op, a.x op b.x, a.y op b.y, a.z op b.z, a.w op b.w)
KG_VECTOR_OPERATORS(+) KG_VECTOR_OPERATORS(-) KG_VECTOR_OPERATORS(*) KG_VECTOR_OPERATORS(/)
