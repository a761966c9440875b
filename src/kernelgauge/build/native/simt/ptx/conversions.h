// cvt, between every two types.
#pragma once

namespace kg::ptx {

template <class T> constexpr FloatFormat format_of = kDouble;
template <> constexpr FloatFormat format_of<f32> = kFloat;
template <> constexpr FloatFormat format_of<tf32> = kTf32;
template <> constexpr FloatFormat format_of<f16> = kHalf;
template <> constexpr FloatFormat format_of<bf16> = kBFloat16;
template <> constexpr FloatFormat format_of<e4m3> = kE4M3;
template <> constexpr FloatFormat format_of<e5m2> = kE5M2;

constexpr Rounding rounding_in(int modifiers) {
  return modifiers & rna  ? Rounding::kNearestAway
         : modifiers & rz ? Rounding::kTowardsZero
         : modifiers & rm ? Rounding::kDown
         : modifiers & rp ? Rounding::kUp
                          : Rounding::kNearestEven;
}

template <class To, class From, int Modifiers> Bits cvt(Bits a) {
  if constexpr (is_pair<From>) {
    return cvt<decltype(To::low), decltype(From::low), Modifiers>(a) |
           cvt<decltype(To::low), decltype(From::low), Modifiers>(a >> width<From> / 2) << width<To> / 2;
  } else if constexpr (std::is_integral_v<To> && std::is_integral_v<From> && !(Modifiers & sat)) {
    return mov<To>(mov<From>(a));
  } else {
    constexpr Rounding rounding = rounding_in(Modifiers);
    constexpr int flush = Modifiers & ftz;  // only a float is ever flushed
    using Exact = std::conditional_t<std::is_integral_v<From> && width<From> == 64, long double, double>;
    Exact x = number<From, std::is_same_v<From, f32> ? flush : 0>(a);
    if (Modifiers & rni) x = round_to_whole(x, rounding);
    if constexpr (std::is_integral_v<To>) {
      if (x != x && (width<To> == 64 || std::is_same_v<From, f64>)) return 1ull << (width<To> - 1);
      return bits(saturate_to<To>(x));
    } else {
      constexpr FloatFormat format = format_of<To>;
      if (Modifiers & relu && x < 0) x = 0;
      x = round_to(format, x, rounding);
      if (Modifiers & satfinite) x = std::clamp<Exact>(x, -format.largest, format.largest);
      if (std::is_same_v<To, tf32> && x != x) return 0x7FFFE000;
      return finish<To, (Modifiers & sat) | (std::is_same_v<To, f32> ? flush : 0)>(double(x));
    }
  }
}

template <class To, class From, int Modifiers> Bits cvt(Bits high, Bits low) {
  return cvt<decltype(To::low), From, Modifiers>(high) << width<To> / 2 | cvt<decltype(To::low), From, Modifiers>(low);
}

}  // namespace kg::ptx
