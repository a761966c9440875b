// The few PyTorch types that cross from host code into kernels. Host, NVRTC and emulator builds share this one layout.
#pragma once

#define KG_BOTH __host__ __device__ inline

namespace kg {

template <class To, class From> KG_BOTH To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast needs equal sizes");
  To to;
  memcpy((void*)&to, &from, sizeof(To));
  return to;
}

struct HalfFormat {
  static KG_BOTH unsigned short encode(float value) {
#ifdef __CUDACC_RTC__
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const unsigned sign = (bit_cast<unsigned>(value) >> 16) & 0x8000u;
    const unsigned size = bit_cast<unsigned>(value) & 0x7FFFFFFFu;
    if (size > 0x7F800000u) return 0x7FFF;
    if (size >= 0x477FF000u) return sign | 0x7C00u;  // 65520 and above round to infinity
    // Below 2^-14 the result is subnormal: adding 0.5 makes the hardware round at 2^-24.
    if (size < 0x38800000u) return sign | (bit_cast<unsigned>(bit_cast<float>(size) + 0.5f) - 0x3F000000u);
    return sign | ((size - 0x38000000u + 0xFFFu + ((size >> 13) & 1u)) >> 13);
#endif
  }
  static KG_BOTH float decode(unsigned short bits) {
#ifdef __CUDACC_RTC__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const unsigned sign = (bits & 0x8000u) << 16, size = bits & 0x7FFFu;
    if (size >= 0x7C00u) return bit_cast<float>(sign | 0x7F800000u | (size << 13));
    if (size < 0x400u) return bit_cast<float>(sign | bit_cast<unsigned>(size * 5.9604644775390625e-8f));
    return bit_cast<float>(sign | ((size << 13) + 0x38000000u));
#endif
  }
};

struct BFloat16Format {
  static KG_BOTH unsigned short encode(float value) {
    const unsigned bits = bit_cast<unsigned>(value);
    return value != value ? 0x7FFF : (bits + 0x7FFFu + ((bits >> 16) & 1u)) >> 16;
  }
  static KG_BOTH float decode(unsigned short bits) { return bit_cast<float>((unsigned)bits << 16); }
};

// An 8-bit float's value. e4m3fn has no infinity, and one NaN of each sign.
KG_BOTH float decode_e4m3(unsigned char bits) {
  const unsigned short shifted = (bits & 0x80u) << 8 | (bits & 0x7Fu) << 7;
  return (bits & 0x7F) == 0x7F ? HalfFormat::decode(0x7FFF) : HalfFormat::decode(shifted) * 256.0f;
}
KG_BOTH float decode_e5m2(unsigned char bits) { return HalfFormat::decode(bits << 8); }

}  // namespace kg

// Arithmetic goes through float, by the implicit conversion.
#define KG_FLOAT16_MEMBERS(Name, Format)                                                   \
  unsigned short x;                                                                        \
  Name() = default;                                                                        \
  KG_BOTH Name(float value) : x(kg::Format::encode(value)) {}                              \
  KG_BOTH operator float() const { return kg::Format::decode(x); }                         \
  KG_BOTH Name& operator+=(float other) { return *this = Name(float(*this) + other); }     \
  KG_BOTH Name& operator-=(float other) { return *this = Name(float(*this) - other); }     \
  KG_BOTH Name& operator*=(float other) { return *this = Name(float(*this) * other); }     \
  KG_BOTH Name& operator/=(float other) { return *this = Name(float(*this) / other); }

namespace c10 {
struct Half { KG_FLOAT16_MEMBERS(Half, HalfFormat) };
struct BFloat16 { KG_FLOAT16_MEMBERS(BFloat16, BFloat16Format) };

// Neither can be made from a float here: what PyTorch does with a value out of range depends on its version.
#define KG_FLOAT8(Name, decode)                                  \
  struct Name {                                                  \
    unsigned char x;                                             \
    struct from_bits_t {};                                       \
    static KG_BOTH from_bits_t from_bits() { return {}; }        \
    Name() = default;                                            \
    KG_BOTH Name(unsigned char bits, from_bits_t) : x(bits) {}   \
    KG_BOTH operator float() const { return kg::decode(x); }     \
  };
KG_FLOAT8(Float8_e4m3fn, decode_e4m3)
KG_FLOAT8(Float8_e5m2, decode_e5m2)
struct Float8_e8m0fnu { unsigned char x; };
struct Float4_e2m1fn_x2 { unsigned char val_; };
}  // namespace c10

namespace at {
using namespace c10;

template <class T> struct OpMathType { using type = T; };
template <> struct OpMathType<Half> { using type = float; };
template <> struct OpMathType<BFloat16> { using type = float; };
template <class T> using opmath_type = typename OpMathType<T>::type;
template <class T, bool OnDevice> using acc_type = opmath_type<T>;

template <class T> struct DefaultPtrTraits {};
template <class T> struct RestrictPtrTraits {};

template <class T, int Rank, class Index> struct AccessorSlice {
  T* data;
  const Index* strides;
  KG_BOTH AccessorSlice<T, Rank - 1, Index> operator[](Index i) const { return {data + i * strides[0], strides + 1}; }
};
template <class T, class Index> struct AccessorSlice<T, 1, Index> {
  T* data;
  const Index* strides;
  KG_BOTH T& operator[](Index i) const { return data[i * strides[0]]; }
};

template <class T, size_t Rank, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
  T* data_;
  Index sizes_[Rank], strides_[Rank];
  KG_BOTH T* data() const { return data_; }
  KG_BOTH Index size(int dim) const { return sizes_[dim]; }
  KG_BOTH Index stride(int dim) const { return strides_[dim]; }
  KG_BOTH decltype(auto) operator[](Index i) const { return AccessorSlice<T, Rank, Index>{data_, strides_}[i]; }
};
template <class T, size_t Rank, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, Rank, Traits, int32_t>;
template <class T, size_t Rank, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, Rank, Traits, int64_t>;
}  // namespace at

namespace torch {
using namespace at;
}

// So that `using namespace ...` compiles in a part that uses nothing from them.
namespace cooperative_groups {}
namespace cub {}
namespace nvcuda::wmma {}
namespace pybind11 {}
