// A register is 64 untyped bits, which each instruction reads as the type that it names.
#pragma once

namespace kg::ptx {

using Bits = unsigned long long;

template <int Count> struct Vector {
  Bits elements[Count];
  KG_INLINE Bits& operator[](int i) { return elements[i]; }
  KG_INLINE Bits operator[](int i) const { return elements[i]; }
};

template <class T> struct Pair { T low, high; };
template <class T> constexpr bool is_pair = false;
template <class T> constexpr bool is_pair<Pair<T>> = true;

struct tf32 {
  unsigned x;
  explicit tf32(float value) : x(bit_cast<unsigned>(value)) {}
  tf32() = default;
  explicit operator float() const { return bit_cast<float>(x & 0xFFFFE000u); }
};

using pred = bool;
using s8 = int8_t; using s16 = int16_t; using s32 = int32_t; using s64 = int64_t;
using u8 = uint8_t; using u16 = uint16_t; using u32 = uint32_t; using u64 = uint64_t;
using b8 = u8; using b16 = u16; using b32 = u32; using b64 = u64;
using f16 = __half; using bf16 = __nv_bfloat16; using f32 = float; using f64 = double;
using e4m3 = __nv_fp8_e4m3; using e5m2 = __nv_fp8_e5m2;
using f16x2 = Pair<f16>; using bf16x2 = Pair<bf16>; using e4m3x2 = Pair<e4m3>; using e5m2x2 = Pair<e5m2>;

template <class T> constexpr int width = 8 * sizeof(T);

enum Modifier {
  plain = 0, rn = 0, ftz = 1, sat = 2, relu = 4, satfinite = 8,
  rna = 16, rz = 32, rm = 64, rp = 128,
  rni = 256, rzi = rni | rz, rmi = rni | rm, rpi = rni | rp,  // to a whole number
};

// A signed value is extended, as when an instruction writes a register wider than its type.
template <class T> KG_INLINE Bits bits(T value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T> || std::is_pointer_v<T>) return (Bits)value;
  Bits result = 0;
  memcpy(&result, (const void*)&value, sizeof value);
  return result;
}

template <class T> KG_INLINE T as(Bits held) {
  if constexpr (std::is_same_v<T, pred>) return held != 0;
  T value;
  memcpy((void*)&value, &held, sizeof value);
  return value;
}

template <class T> KG_INLINE void assign(T& output, Bits held) { output = as<std::remove_cv_t<T>>(held); }

template <class T> KG_INLINE Bits mov(Bits a) { return bits(as<T>(a)); }
template <class T> KG_INLINE Bits selp(Bits a, Bits b, Bits choice) { return choice ? a : b; }

template <class T, int Count> KG_INLINE Vector<Count> unpack(Bits whole) {
  constexpr int each = width<T> / Count;
  Vector<Count> parts;
  for (int i = 0; i < Count; ++i) parts[i] = whole >> i * each & ~0ull >> (64 - each);
  return parts;
}

template <class T, int Count> KG_INLINE Bits pack(Vector<Count> parts) {
  constexpr int each = width<T> / Count;
  Bits whole = 0;
  for (int i = 0; i < Count; ++i) whole |= (parts[i] & ~0ull >> (64 - each)) << i * each;
  return whole;
}

}  // namespace kg::ptx
