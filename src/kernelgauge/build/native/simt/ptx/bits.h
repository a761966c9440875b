// Shifts, fields and permutations.
#pragma once

namespace kg::ptx {

template <class T> KG_INLINE Bits shl(Bits a, u32 count) { return count < width<T> ? mov<T>(a << count) : 0; }
template <class T> KG_INLINE Bits shr(Bits a, u32 count) { return __int128(as<T>(a)) >> std::min(count, 64u); }

template <class> KG_INLINE Bits shf_l_wrap(u32 low, u32 high, u32 count) { return __funnelshift_l(low, high, count); }
template <class> KG_INLINE Bits shf_r_wrap(u32 low, u32 high, u32 count) { return __funnelshift_r(low, high, count); }
template <class> KG_INLINE Bits shf_l_clamp(u32 low, u32 high, u32 count) { return __funnelshift_lc(low, high, count); }
template <class> KG_INLINE Bits shf_r_clamp(u32 low, u32 high, u32 count) { return __funnelshift_rc(low, high, count); }

template <class T> KG_INLINE Bits popc(Bits a) { return __popcll(as<T>(a)); }
template <class T> KG_INLINE Bits clz(Bits a) { return __clzll(as<T>(a)) - (64 - width<T>); }
template <class T> KG_INLINE Bits brev(Bits a) { return __brevll(a) >> (64 - width<T>); }

template <class> KG_INLINE Bits lop3(u32 a, u32 b, u32 c, u32 table) {
  const auto by_c = [=](int row) { return (-(table >> (row + 1) & 1) & c) | (-(table >> row & 1) & ~c); };
  return (a & ((b & by_c(6)) | (~b & by_c(4)))) | (~a & ((b & by_c(2)) | (~b & by_c(0))));
}

// Unlike __byte_perm, it reads each selector's fourth bit, which asks for the byte's sign in all eight bits.
template <class> Bits prmt(u32 a, u32 b, u32 selectors) {
  u32 bytes = __byte_perm(a, b, selectors);
  for (int i = 0; i < 4; ++i)
    if (selectors >> 4 * i & 8) bytes = bytes >> 8 * i & 0x80 ? bytes | 0xFFu << 8 * i : bytes & ~(0xFFu << 8 * i);
  return bytes;
}

inline Bits low_ones(int count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

template <class T> Bits bfe(Bits a, u8 start, u8 length) {
  const Bits field = shr<T>(a, start) & low_ones(length);
  const bool negative = std::is_signed_v<T> && length && field >> std::min(length - 1, 63) & 1;
  return negative ? field | ~low_ones(length) : field;
}

template <class T> Bits bfi(Bits field, Bits into, u8 start, u8 length) {
  const Bits mask = shl<T>(low_ones(length), start);
  return (into & ~mask) | (shl<T>(field, start) & mask);
}

template <class A, class B> KG_INLINE Bits dp4a(Bits a, Bits b, Bits c) { return dot_of_bytes(as<A>(a), as<B>(b)) + c; }

}  // namespace kg::ptx
