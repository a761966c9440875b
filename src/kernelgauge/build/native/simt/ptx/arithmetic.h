// Arithmetic and comparisons. The approximate functions are exact here, which is within what PTX allows them.
#pragma once

namespace kg::ptx {

// A number as it is computed with. A double holds the product of two 16-bit floats exactly.
template <class T, int Modifiers> KG_INLINE auto number(Bits held) {
  const T value = as<T>(held);
  if constexpr (std::is_integral_v<T> || (std::is_floating_point_v<T> && !(Modifiers & ftz))) {
    return value;
  } else {
    constexpr double least_normal = std::is_same_v<T, f16> ? 0x1p-14 : std::is_same_v<T, f64> ? DBL_MIN : FLT_MIN;
    std::conditional_t<std::is_same_v<T, f32>, float, double> wide;
    if constexpr (std::is_same_v<T, f64>) wide = value;
    else wide = float(value);
    return Modifiers & ftz && fabs(wide) < least_normal ? wide * 0 : wide;
  }
}

template <class T, int Modifiers, class Number> KG_INLINE Bits finish(Number x) {
  if (Modifiers & relu && x <= 0) x = 0;
  if constexpr (std::is_integral_v<T>) {
    return bits(T(x));
  } else {
    if (Modifiers & sat) x = x > 1 ? 1 : x > 0 ? x : 0;
    if (std::is_same_v<T, f32> && x != x) return 0x7FFFFFFF;
    Bits rounded;
    if constexpr (std::is_floating_point_v<T>) rounded = bits(T(x));
    else rounded = bits(T(round_to_odd(x)));
    return Modifiers & ftz ? finish<T, plain>(number<T, ftz>(rounded)) : rounded;
  }
}

template <class T, class Operation, int Modifiers = plain, class... Operands> Bits compute(Operands... operands) {
  if constexpr (is_pair<T>) {
    using Half = decltype(T::low);
    return compute<Half, Operation, Modifiers>(operands...) | compute<Half, Operation, Modifiers>(operands >> 16 ...) << 16;
  } else {
    return finish<T, Modifiers>(Operation::of(number<T, Modifiers>(operands)...));
  }
}

template <class T, class Test, int Modifiers> KG_INLINE bool compare(Bits a, Bits b) {
  return Test::of(number<T, Modifiers>(a), number<T, Modifiers>(b));
}

template <class T> KG_INLINE T multiply_add(T a, T b, T c) {
  if constexpr (std::is_integral_v<T>) return a * b + c;
  else return std::fma(a, b, c);
}

#define KG_OPERATION(name, ...) \
  struct name { template <class T> static KG_INLINE auto of(T a, T b = {}, T c = {}) { return __VA_ARGS__; } };
KG_OPERATION(add_, a + b) KG_OPERATION(sub_, a - b) KG_OPERATION(mul_, a * b) KG_OPERATION(div_, a / b)
KG_OPERATION(rem_, a % b) KG_OPERATION(mad_, multiply_add(a, b, c)) KG_OPERATION(fma_, multiply_add(a, b, c))
KG_OPERATION(neg_, -a) KG_OPERATION(abs_, std::abs(a)) KG_OPERATION(copysign_, std::copysign(b, a))
KG_OPERATION(min_, a != a || b < a || (b == a && std::signbit(b)) ? b : a)
KG_OPERATION(max_, a != a || b > a || (b == a && std::signbit(a)) ? b : a)
KG_OPERATION(min_nan, a != a || b != b ? a + b : min_::of(a, b))
KG_OPERATION(max_nan, a != a || b != b ? a + b : max_::of(a, b))
KG_OPERATION(and_, a & b) KG_OPERATION(or_, a | b) KG_OPERATION(xor_, a ^ b)
KG_OPERATION(not_, std::is_same_v<T, pred> ? !a : ~a)
KG_OPERATION(ex2_, std::exp2(a)) KG_OPERATION(lg2_, std::log2(a)) KG_OPERATION(rcp_, 1 / a)
KG_OPERATION(sqrt_, std::sqrt(a)) KG_OPERATION(rsqrt_, ::rsqrt(a)) KG_OPERATION(tanh_, std::tanh(a))
KG_OPERATION(sin_, std::sin(a)) KG_OPERATION(cos_, std::cos(a))
KG_OPERATION(inc_, a >= b ? 0 : a + 1) KG_OPERATION(dec_, a == 0 || a > b ? b : a - 1)
KG_OPERATION(exch_, b) KG_OPERATION(cas_, a == b ? c : a)

// Those that end in u also hold where either side is NaN.
KG_OPERATION(is_eq, a == b) KG_OPERATION(is_ne, a < b || a > b) KG_OPERATION(is_lt, a < b)
KG_OPERATION(is_le, a <= b) KG_OPERATION(is_gt, a > b) KG_OPERATION(is_ge, a >= b)
KG_OPERATION(is_equ, !(a < b || a > b)) KG_OPERATION(is_neu, a != b) KG_OPERATION(is_ltu, !(a >= b))
KG_OPERATION(is_leu, !(a > b)) KG_OPERATION(is_gtu, !(a <= b)) KG_OPERATION(is_geu, !(a < b))
KG_OPERATION(is_num, a == a && b == b) KG_OPERATION(is_nan, a != a || b != b)
using is_lo = is_lt; using is_ls = is_le; using is_hi = is_gt; using is_hs = is_ge;

template <class T> KG_INLINE Bits mul_wide(Bits a, Bits b) { return mov<T>(a) * mov<T>(b); }
template <class T> KG_INLINE Bits mad_wide(Bits a, Bits b, Bits c) { return mul_wide<T>(a, b) + c; }
template <class T> KG_INLINE Bits mul_hi(Bits a, Bits b) { return __int128(as<T>(a)) * as<T>(b) >> width<T>; }
template <class T> KG_INLINE Bits mad_hi(Bits a, Bits b, Bits c) { return mul_hi<T>(a, b) + c; }

}  // namespace kg::ptx
