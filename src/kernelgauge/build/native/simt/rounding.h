// Rounding to the narrow floating-point formats, in every direction.
#pragma once

namespace kg {

enum class Rounding { kNearestEven, kNearestAway, kTowardsZero, kDown, kUp };

struct FloatFormat {
  int fraction_bits, least_exponent;
  double largest;
};
constexpr FloatFormat kDouble{52, -1022, DBL_MAX}, kFloat{23, -126, FLT_MAX}, kTf32{10, -126, 0x1.FFCp127};
constexpr FloatFormat kHalf{10, -14, 65504}, kBFloat16{7, -126, 0x1.FEp127}, kE4M3{3, -6, 448}, kE5M2{2, -14, 57344};

template <class Real> Real round_to_whole(Real x, Rounding rounding) {
  switch (rounding) {
    case Rounding::kNearestEven: return std::rint(x);
    case Rounding::kNearestAway: return std::round(x);
    case Rounding::kTowardsZero: return std::trunc(x);
    case Rounding::kDown: return std::floor(x);
    default: return std::ceil(x);
  }
}

// Too large a value becomes infinite, unless it was to be rounded towards the largest.
template <class Real> Real round_to(FloatFormat format, Real x, Rounding rounding = Rounding::kNearestEven) {
  if (x == 0 || !std::isfinite(x)) return x;
  const int last_place = std::max(std::ilogb(x), format.least_exponent) - format.fraction_bits;
  const Real rounded = std::ldexp(round_to_whole(std::ldexp(x, -last_place), rounding), last_place);
  if (std::fabs(rounded) <= format.largest) return rounded;
  const bool inwards = rounding == Rounding::kTowardsZero || rounding == (x > 0 ? Rounding::kDown : Rounding::kUp);
  return std::copysign(inwards ? Real(format.largest) : Real(INFINITY), x);
}

// Cuts off, and marks an inexact result in its last bit. Rounding that to 16 bits is then as rounding `x` itself.
inline float round_to_odd(double x) {
  const float nearest = x;
  if (nearest == x || x != x) return nearest;
  return bit_cast<float>((bit_cast<unsigned>(nearest) - (fabs(nearest) > fabs(x))) | 1);
}

// As a GPU converts: NaN is 0, and what is out of range saturates.
template <class Whole, class Real> Whole saturate_to(Real x) {
  using Limits = std::numeric_limits<Whole>;
  return x != x ? 0 : x <= Real(Limits::min()) ? Limits::min() : x >= Real(Limits::max()) ? Limits::max() : Whole(x);
}

}  // namespace kg
