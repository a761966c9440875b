// What nvcc's implicit includes give device code, and NVRTC does not.
#pragma once

#include "libc/stdint.h"

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;

#define INFINITY (__builtin_bit_cast(float, 0x7F800000u))
#define HUGE_VALF INFINITY
#define HUGE_VAL (__builtin_bit_cast(double, 0x7FF0000000000000ull))
#define NAN (__builtin_bit_cast(float, 0x7FFFFFFFu))
#define FLT_MAX 3.40282346638528859812e+38F
#define FLT_MIN 1.17549435082228750797e-38F
#define FLT_EPSILON 1.1920928955078125e-7F
#define DBL_MAX 1.79769313486231570815e+308
#define DBL_MIN 2.22507385850720138309e-308
#define DBL_EPSILON 2.22044604925031308085e-16
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1)
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX 9223372036854775807L
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 18446744073709551615UL
#define ULLONG_MAX 18446744073709551615ULL
#define SIZE_MAX UINT64_MAX
#define INT16_MAX 32767
#define INT16_MIN (-32768)
#define UINT16_MAX 65535
#define INT8_MAX 127
#define INT8_MIN (-128)
#define UINT8_MAX 255
#define LONG_MAX INT64_MAX
#define LONG_MIN INT64_MIN
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define CUDA_KERNEL_ASSERT assert

#include "../shared/aten_types.h"

// NVRTC has these only with relocatable code.
#define cudaGridDependencySynchronize() asm volatile("griddepcontrol.wait;" ::: "memory")
#define cudaTriggerProgrammaticLaunchCompletion() asm volatile("griddepcontrol.launch_dependents;")

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t, ::size_t;
using ::abs, ::fabs, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::sqrt, ::cbrt, ::pow, ::erf, ::erfc;
using ::sin, ::cos, ::tan, ::sinh, ::cosh, ::tanh, ::atan, ::atan2, ::floor, ::ceil, ::round, ::trunc, ::fmod, ::fma;
using ::fmin, ::fmax, ::copysign, ::isnan, ::isinf, ::isfinite, ::expf, ::logf, ::sqrtf, ::tanhf, ::fabsf, ::powf;

template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr const T& clamp(const T& x, const T& low, const T& high) {
  return x < low ? low : high < x ? high : x;
}

template <class A, class B> struct is_same { static constexpr bool value = false; };
template <class A> struct is_same<A, A> { static constexpr bool value = true; };
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <bool, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool Choice, class A, class B> using conditional_t = typename conditional<Choice, A, B>::type;

template <class T> struct numeric_limits;
#define KG_LIMITS(T, Result, smallest, most_negative, largest, step, infinite) \
  template <> struct numeric_limits<T> {                                       \
    static constexpr Result min() { return smallest; }                         \
    static constexpr Result lowest() { return most_negative; }                 \
    static constexpr Result max() { return largest; }                          \
    static constexpr Result epsilon() { return step; }                         \
    static constexpr Result infinity() { return infinite; }                    \
    static constexpr Result quiet_NaN() { return infinite ? NAN : 0; }         \
  };
KG_LIMITS(float, float, FLT_MIN, -FLT_MAX, FLT_MAX, FLT_EPSILON, INFINITY)
KG_LIMITS(double, double, DBL_MIN, -DBL_MAX, DBL_MAX, DBL_EPSILON, HUGE_VAL)
KG_LIMITS(int, int, INT_MIN, INT_MIN, INT_MAX, 0, 0)
KG_LIMITS(unsigned, unsigned, 0, 0, UINT_MAX, 0, 0)
KG_LIMITS(long, long, LONG_MIN, LONG_MIN, LONG_MAX, 0, 0)
KG_LIMITS(long long, long long, LLONG_MIN, LLONG_MIN, LLONG_MAX, 0, 0)
KG_LIMITS(c10::Half, float, 6.103515625e-5f, -65504.0f, 65504.0f, 9.765625e-4f, INFINITY)
KG_LIMITS(c10::BFloat16, float, FLT_MIN, -3.38953139e38f, 3.38953139e38f, 7.8125e-3f, INFINITY)
}  // namespace std
