// nvcc gives host and device code alike a global min and max that accept mixed types.
#pragma once
#include <type_traits>

template <class A, class B>
using kg_common_number =
    std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, decltype(A() + B())>;

// Plain functions, as in CUDA: they win over std::min where a source says `using namespace std`.
#define KG_MIN_MAX(T)                                               \
  inline T min(T a, T b) { return a < b || b != b ? a : b; }        \
  inline T max(T a, T b) { return a > b || b != b ? a : b; }
KG_MIN_MAX(int) KG_MIN_MAX(unsigned) KG_MIN_MAX(long) KG_MIN_MAX(unsigned long)
KG_MIN_MAX(long long) KG_MIN_MAX(unsigned long long) KG_MIN_MAX(float) KG_MIN_MAX(double)

template <class A, class B, class T = kg_common_number<A, B>> T min(A a, B b) { return ::min(T(a), T(b)); }
template <class A, class B, class T = kg_common_number<A, B>> T max(A a, B b) { return ::max(T(a), T(b)); }
