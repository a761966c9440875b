// <cuda_fp8.h>: e4m3 and e5m2, alone and in vectors.
#pragma once

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

// An e5m2 is the upper byte of a half. An e4m3 has the bits of the half that is 256 times smaller, less a leading zero.
inline __nv_fp8_storage_t __nv_cvt_double_to_fp8(double x, __nv_saturation_t saturation, __nv_fp8_interpretation_t kind) {
  if (x != x) return 0x7F;
  const kg::FloatFormat format = kind == __NV_E4M3 ? kg::kE4M3 : kg::kE5M2;
  float size = kg::round_to(format, fabs(x));
  if (saturation == __NV_SATFINITE) size = fminf(size, format.largest);
  const int bits = kind == __NV_E5M2 ? __half(size).x >> 8 : isinf(size) ? 0x7F : __half(size / 256).x >> 7;
  return bits | (signbit(x) ? 0x80 : 0);
}

namespace kg {

inline float decode_fp8(__nv_fp8_storage_t bits, __nv_fp8_interpretation_t kind) {
  if (kind == __NV_E5M2) return HalfFormat::decode(bits << 8);
  return (bits & 0x7F) == 0x7F ? NAN : HalfFormat::decode((bits & 0x80) << 8 | (bits & 0x7F) << 7) * 256;
}

template <class... Values> unsigned pack_fp8(__nv_saturation_t saturation, __nv_fp8_interpretation_t kind, Values... values) {
  unsigned packed = 0, place = 0;
  ((packed |= unsigned(__nv_cvt_double_to_fp8(values, saturation, kind)) << 8 * place++), ...);
  return packed;
}

template <__nv_fp8_interpretation_t Kind> struct Fp8 {
  __nv_fp8_storage_t __x;
  Fp8() = default;
  template <class T, class = std::enable_if_t<std::is_convertible_v<T, double>>>
  explicit Fp8(T value) : __x(pack_fp8(__NV_SATFINITE, Kind, value)) {}
  explicit operator float() const { return decode_fp8(__x, Kind); }
  explicit operator double() const { return decode_fp8(__x, Kind); }
  explicit operator __half() const { return decode_fp8(__x, Kind); }
  explicit operator __nv_bfloat16() const { return decode_fp8(__x, Kind); }
  explicit operator bool() const { return __x & 0x7F; }
  template <class Whole, class = std::enable_if_t<std::is_integral_v<Whole>>> explicit operator Whole() const {
    return saturate_to<Whole>(decode_fp8(__x, Kind));
  }
};

template <__nv_fp8_interpretation_t Kind> struct Fp8x2 {
  __nv_fp8x2_storage_t __x;
  Fp8x2() = default;
  template <class Pair, class = decltype(Pair::y)> explicit Fp8x2(Pair v) : __x(pack_fp8(__NV_SATFINITE, Kind, v.x, v.y)) {}
  explicit operator float2() const { return {decode_fp8(__x, Kind), decode_fp8(__x >> 8, Kind)}; }
  explicit operator __half2() const { return {decode_fp8(__x, Kind), decode_fp8(__x >> 8, Kind)}; }
};

template <__nv_fp8_interpretation_t Kind> struct Fp8x4 {
  __nv_fp8x4_storage_t __x;
  Fp8x4() = default;
  template <class Four, class = decltype(Four::w)>
  explicit Fp8x4(Four v) : __x(pack_fp8(__NV_SATFINITE, Kind, v.x, v.y, v.z, v.w)) {}
  template <class Pair> Fp8x4(Pair low, Pair high) : __x(pack_fp8(__NV_SATFINITE, Kind, low.x, low.y, high.x, high.y)) {}
  explicit operator float4() const {
    return {decode_fp8(__x, Kind), decode_fp8(__x >> 8, Kind), decode_fp8(__x >> 16, Kind), decode_fp8(__x >> 24, Kind)};
  }
};

}  // namespace kg

using __nv_fp8_e4m3 = kg::Fp8<__NV_E4M3>;
using __nv_fp8_e5m2 = kg::Fp8<__NV_E5M2>;
using __nv_fp8x2_e4m3 = kg::Fp8x2<__NV_E4M3>;
using __nv_fp8x2_e5m2 = kg::Fp8x2<__NV_E5M2>;
using __nv_fp8x4_e4m3 = kg::Fp8x4<__NV_E4M3>;
using __nv_fp8x4_e5m2 = kg::Fp8x4<__NV_E5M2>;

#define KG_TO_FP8(Result, name, From, ...)                                                                 \
  inline Result __nv_cvt_##name(From v, __nv_saturation_t saturation, __nv_fp8_interpretation_t kind) {    \
    return kg::pack_fp8(saturation, kind, __VA_ARGS__);                                                    \
  }
KG_TO_FP8(__nv_fp8_storage_t, float_to_fp8, float, v)
KG_TO_FP8(__nv_fp8_storage_t, halfraw_to_fp8, __half_raw, __half(v))
KG_TO_FP8(__nv_fp8_storage_t, bfloat16raw_to_fp8, __nv_bfloat16_raw, __nv_bfloat16(v))
KG_TO_FP8(__nv_fp8x2_storage_t, float2_to_fp8x2, float2, v.x, v.y)
KG_TO_FP8(__nv_fp8x2_storage_t, double2_to_fp8x2, double2, v.x, v.y)
KG_TO_FP8(__nv_fp8x2_storage_t, halfraw2_to_fp8x2, __half2_raw, __half2(v).x, __half2(v).y)
KG_TO_FP8(__nv_fp8x2_storage_t, bfloat16raw2_to_fp8x2, __nv_bfloat162_raw, __nv_bfloat162(v).x, __nv_bfloat162(v).y)

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t bits, __nv_fp8_interpretation_t kind) {
  return __half(kg::decode_fp8(bits, kind));
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t bits, __nv_fp8_interpretation_t kind) {
  return {__nv_cvt_fp8_to_halfraw(bits, kind).x, __nv_cvt_fp8_to_halfraw(bits >> 8, kind).x};
}
