// <cuda_fp16.h> and <cuda_bf16.h>: compute in float, round once.
#pragma once

#define KG_HALF_BINARY(T, name, symbol, Result)                                     \
  inline Result __h##name(T a, T b) { return Result(float(a) symbol float(b)); }    \
  inline Result operator symbol(T a, T b) { return __h##name(a, b); }
#define KG_HALF_UNARY(T, T2, name, function)                                        \
  inline T h##name(T a) { return T(function(float(a))); }                           \
  inline T2 h2##name(T2 a) { return {h##name(a.x), h##name(a.y)}; }
#define KG_HALF_PAIRWISE(T2, name) \
  inline T2 __h##name##2(T2 a, T2 b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }

#define KG_HALF_TYPE(T, T2, name, Name)                                                                      \
  struct T##_raw { unsigned short x; };                                                                      \
  struct __align__(4) T2##_raw { unsigned short x, y; };                                                     \
  struct T {                                                                                                 \
    KG_FLOAT16_MEMBERS(T, Name##Format)                                                                      \
    T(T##_raw raw) : x(raw.x) {}                                                                             \
    operator T##_raw() const { return {x}; }                                                                 \
  };                                                                                                         \
  struct __align__(4) T2 {                                                                                   \
    T x, y;                                                                                                  \
    T2() = default;                                                                                          \
    T2(T x, T y) : x(x), y(y) {}                                                                             \
    T2(T2##_raw raw) : x(T##_raw{raw.x}), y(T##_raw{raw.y}) {}                                               \
    operator T2##_raw() const { return {x.x, y.x}; }                                                         \
  };                                                                                                         \
  inline T __float2##name(float x) { return x; }                                                             \
  inline T __float2##name##_rn(float x) { return x; }                                                        \
  inline T __float2##name##_rz(float x) { return kg::round_to(kg::k##Name, x, kg::Rounding::kTowardsZero); } \
  inline T __float2##name##_rd(float x) { return kg::round_to(kg::k##Name, x, kg::Rounding::kDown); }        \
  inline T __float2##name##_ru(float x) { return kg::round_to(kg::k##Name, x, kg::Rounding::kUp); }          \
  inline T __double2##name(double x) { return kg::round_to_odd(x); }                                         \
  inline T __int2##name##_rn(int x) { return kg::round_to_odd(x); }                                          \
  inline T __uint2##name##_rn(unsigned x) { return kg::round_to_odd(x); }                                    \
  inline T __short2##name##_rn(short x) { return float(x); }                                                 \
  inline T __ushort2##name##_rn(unsigned short x) { return float(x); }                                       \
  inline int __##name##2int_rn(T x) { return __float2int_rn(x); }                                            \
  inline int __##name##2int_rz(T x) { return __float2int_rz(x); }                                            \
  inline short __##name##_as_short(T x) { return x.x; }                                                      \
  inline T __short_as_##name(short bits) { return kg::bit_cast<T>(bits); }                                   \
  inline float __##name##2float(T x) { return x; }                                                           \
  inline unsigned short __##name##_as_ushort(T x) { return x.x; }                                            \
  inline T __ushort_as_##name(unsigned short bits) { return kg::bit_cast<T>(bits); }                         \
  inline T2 make_##name##2(T x, T y) { return {x, y}; }                                                      \
  inline T2 __halves2##name##2(T x, T y) { return {x, y}; }                                                  \
  inline T2 __##name##2##name##2(T x) { return {x, x}; }                                                     \
  inline T2 __float2##name##2_rn(float x) { return {x, x}; }                                                 \
  inline T2 __floats2##name##2_rn(float x, float y) { return {x, y}; }                                       \
  inline T2 __float22##name##2_rn(float2 v) { return {v.x, v.y}; }                                           \
  inline float2 __##name##22float2(T2 v) { return {v.x, v.y}; }                                              \
  inline T __low2##name(T2 v) { return v.x; }                                                                \
  inline T __high2##name(T2 v) { return v.y; }                                                               \
  inline T2 __low2##name##2(T2 v) { return {v.x, v.x}; }                                                     \
  inline T2 __high2##name##2(T2 v) { return {v.y, v.y}; }                                                    \
  inline T2 __lows2##name##2(T2 a, T2 b) { return {a.x, b.x}; }                                              \
  inline T2 __highs2##name##2(T2 a, T2 b) { return {a.y, b.y}; }                                             \
  inline T2 __lowhigh2highlow(T2 v) { return {v.y, v.x}; }                                                   \
  inline float __low2float(T2 v) { return v.x; }                                                             \
  inline float __high2float(T2 v) { return v.y; }                                                            \
  KG_HALF_BINARY(T, add, +, T) KG_HALF_BINARY(T, sub, -, T) KG_HALF_BINARY(T, mul, *, T)                     \
  KG_HALF_BINARY(T, div, /, T) KG_HALF_BINARY(T, eq, ==, bool) KG_HALF_BINARY(T, ne, !=, bool)               \
  KG_HALF_BINARY(T, lt, <, bool) KG_HALF_BINARY(T, le, <=, bool) KG_HALF_BINARY(T, gt, >, bool)              \
  KG_HALF_BINARY(T, ge, >=, bool)                                                                            \
  inline T __hmax(T a, T b) { return fmaxf(a, b); }                                                          \
  inline T __hmin(T a, T b) { return fminf(a, b); }                                                          \
  inline T __hneg(T a) { return -float(a); }                                                                 \
  inline T __habs(T a) { return fabsf(a); }                                                                  \
  inline bool __hisnan(T a) { return a != a; }                                                               \
  inline int __hisinf(T a) { return isinf(float(a)) ? (float(a) > 0 ? 1 : -1) : 0; }                         \
  inline T2 __hneg2(T2 a) { return {__hneg(a.x), __hneg(a.y)}; }                                             \
  inline T2 __habs2(T2 a) { return {__habs(a.x), __habs(a.y)}; }                                             \
  inline T __hadd_rn(T a, T b) { return a + b; }                                                             \
  inline T __hsub_rn(T a, T b) { return a - b; }                                                             \
  inline T __hmul_rn(T a, T b) { return a * b; }                                                             \
  inline T __hfma(T a, T b, T c) { return kg::round_to_odd(double(a) * double(b) + double(c)); }             \
  inline T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }             \
  KG_HALF_PAIRWISE(T2, add) KG_HALF_PAIRWISE(T2, sub) KG_HALF_PAIRWISE(T2, mul)                              \
  KG_HALF_PAIRWISE(T2, max) KG_HALF_PAIRWISE(T2, min)                                                        \
  inline T2 __h2div(T2 a, T2 b) { return {a.x / b.x, a.y / b.y}; }                                           \
  inline T2 operator+(T2 a, T2 b) { return __hadd2(a, b); }                                                  \
  inline T2 operator-(T2 a, T2 b) { return __hsub2(a, b); }                                                  \
  inline T2 operator*(T2 a, T2 b) { return __hmul2(a, b); }                                                  \
  inline T2 operator/(T2 a, T2 b) { return __h2div(a, b); }                                                  \
  inline T2 operator-(T2 a) { return __hneg2(a); }                                                           \
  inline T2& operator+=(T2& a, T2 b) { return a = a + b; }                                                   \
  inline T2& operator-=(T2& a, T2 b) { return a = a - b; }                                                   \
  inline T2& operator*=(T2& a, T2 b) { return a = a * b; }                                                   \
  inline T2 __hadd2_rn(T2 a, T2 b) { return a + b; }                                                         \
  inline T2 __hsub2_rn(T2 a, T2 b) { return a - b; }                                                         \
  inline T2 __hmul2_rn(T2 a, T2 b) { return a * b; }                                                         \
  KG_HALF_UNARY(T, T2, exp2, exp2f) KG_HALF_UNARY(T, T2, log2, log2f) KG_HALF_UNARY(T, T2, rint, rintf)      \
  KG_HALF_UNARY(T, T2, floor, floorf) KG_HALF_UNARY(T, T2, ceil, ceilf) KG_HALF_UNARY(T, T2, trunc, truncf)  \
  KG_HALF_UNARY(T, T2, sin, sinf) KG_HALF_UNARY(T, T2, cos, cosf)                                            \
  KG_HALF_UNARY(T, T2, exp, expf) KG_HALF_UNARY(T, T2, log, logf) KG_HALF_UNARY(T, T2, sqrt, sqrtf)          \
  KG_HALF_UNARY(T, T2, rsqrt, rsqrtf) KG_HALF_UNARY(T, T2, rcp, __frcp_rn) KG_HALF_UNARY(T, T2, tanh, tanhf)

KG_HALF_TYPE(__half, __half2, half, Half)
KG_HALF_TYPE(__nv_bfloat16, __nv_bfloat162, bfloat16, BFloat16)
using half = __half;
using half2 = __half2;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define KG_FLOAT16_LIMITS(T, smallest, largest, step)                \
  template <> struct std::numeric_limits<T> {                        \
    static T min() { return smallest; }                              \
    static T lowest() { return -largest; }                           \
    static T max() { return largest; }                               \
    static T epsilon() { return step; }                              \
    static T infinity() { return INFINITY; }                         \
    static T quiet_NaN() { return NAN; }                             \
  };
KG_FLOAT16_LIMITS(c10::Half, 6.103515625e-5f, 65504.0f, 9.765625e-4f)
KG_FLOAT16_LIMITS(c10::BFloat16, FLT_MIN, 3.38953139e38f, 7.8125e-3f)
