// CUDA's additions to <math.h>, and its bit and cache intrinsics.
#pragma once

// As libm's, without the call.
extern "C" KG_INLINE __attribute__((gnu_inline)) float fmaxf(float a, float b) noexcept { return max(a, b); }
extern "C" KG_INLINE __attribute__((gnu_inline)) float fminf(float a, float b) noexcept { return min(a, b); }

inline float rsqrtf(float x) { return 1.0 / sqrt((double)x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1.0 / sqrt(x); }
inline float rcbrtf(float x) { return 1.0 / cbrt((double)x); }
inline float normcdff(float x) { return 0.5 * erfc(-x * M_SQRT1_2); }
inline double normcdf(double x) { return 0.5 * erfc(-x * M_SQRT1_2); }
inline float sinpif(float x) { return sin(M_PI * x); }
inline float cospif(float x) { return cos(M_PI * x); }
inline float fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0.0f), 1.0f); }

// The fast forms follow the hardware's formulas, so their error grows with the argument as it does there.
// They are macros because glibc declares most of these names for itself.
namespace kg {
inline float fast_exp(float x) { return exp2f(x * float(M_LOG2E)); }
inline float fast_log(float x) { return log2f(x) * float(M_LN2); }
inline float fast_pow(float x, float y) { return exp2f(y * log2f(x)); }
}  // namespace kg
#define __expf kg::fast_exp
#define __logf kg::fast_log
#define __powf kg::fast_pow
#define __exp10f exp10f
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
inline float __fdividef(float x, float y) { return x * (1.0f / y); }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1.0f / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

inline int __float_as_int(float x) { return kg::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return kg::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return kg::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return kg::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return kg::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return kg::bit_cast<double>(x); }
#define KG_TO_WHOLE(name, Whole)                                                                 \
  inline Whole __float2##name##_rn(float x) { return kg::saturate_to<Whole>(nearbyintf(x)); }    \
  inline Whole __float2##name##_rz(float x) { return kg::saturate_to<Whole>(x); }                \
  inline Whole __float2##name##_rd(float x) { return kg::saturate_to<Whole>(floorf(x)); }        \
  inline Whole __float2##name##_ru(float x) { return kg::saturate_to<Whole>(ceilf(x)); }
KG_TO_WHOLE(int, int) KG_TO_WHOLE(uint, unsigned)
inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }
inline float __double2float_rn(double x) { return x; }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __mul24(int a, int b) { return a * b; }
inline unsigned __umul24(unsigned a, unsigned b) { return a * b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}
inline unsigned long long __brevll(unsigned long long x) { return (unsigned long long)__brev(x) << 32 | __brev(x >> 32); }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

namespace kg {
KG_INLINE unsigned long long joined(unsigned low, unsigned high) { return (unsigned long long)high << 32 | low; }

// Each word's bytes are signed if it is.
template <class A, class B> int dot_of_bytes(A a, B b) {
  int sum = 0;
  for (int shift = 0; shift < 32; shift += 8) sum += int(A(a << shift) >> 24) * int(B(b << shift) >> 24);
  return sum;
}
}  // namespace kg
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) { return kg::joined(low, high) << min(by, 32u) >> 32; }
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return kg::joined(low, high) >> min(by, 32u); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return __funnelshift_lc(low, high, by & 31); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return __funnelshift_rc(low, high, by & 31); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned bytes = 0;
  for (int i = 0; i < 4; ++i) bytes |= (kg::joined(low, high) >> 8 * (selectors >> 4 * i & 7) & 0xFF) << 8 * i;
  return bytes;
}
inline int __dp4a(int a, int b, int c) { return kg::dot_of_bytes(a, b) + c; }
inline unsigned __dp4a(unsigned a, unsigned b, unsigned c) { return kg::dot_of_bytes(a, b) + c; }

#define KG_LOAD(name) template <class T> T name(const T* address) { return *address; }
#define KG_STORE(name) template <class T> void name(T* address, std::common_type_t<T> value) { *address = value; }
KG_LOAD(__ldg) KG_LOAD(__ldca) KG_LOAD(__ldcg) KG_LOAD(__ldcs) KG_LOAD(__ldcv) KG_LOAD(__ldlu)
KG_STORE(__stcg) KG_STORE(__stcs) KG_STORE(__stwb) KG_STORE(__stwt)
