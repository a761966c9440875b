// Shuffles, votes and a thread's place in its warp. A result's second element is the predicate of `d|p`.
#pragma once

namespace kg::ptx {

inline u32 lanemask_eq() { return 1u << kg_lane; }
inline u32 lanemask_lt() { return lanemask_eq() - 1; }
inline u32 lanemask_le() { return lanemask_lt() | lanemask_eq(); }
inline u32 lanemask_gt() { return ~lanemask_le(); }
inline u32 lanemask_ge() { return ~lanemask_lt(); }
inline u32 warpid() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32; }

// A shuffle's `bounds` has the lane bits that name a segment in its second byte, and a limit within it in its first.
inline int segment_bits(u32 bounds) { return bounds >> 8 & 31; }
inline int limit_of(u32 bounds) { return (kg_lane & segment_bits(bounds)) | (bounds & 31 & ~segment_bits(bounds)); }

inline Vector<2> shfl(u32 value, int source, bool in_range, u32 mask) {
  // Segments of a whole warp leave `shuffle` no limit of its own.
  return {shuffle(mask, value, in_range ? source : kg_lane, 32), in_range};
}
inline Vector<2> shfl_at_most(u32 value, int source, u32 bounds, u32 mask) {
  return shfl(value, source, source <= limit_of(bounds), mask);
}
inline Vector<2> shfl_up(u32 value, u32 lanes, u32 bounds, u32 mask) {
  const int source = kg_lane - int(lanes & 31);
  return shfl(value, source, source >= limit_of(bounds), mask);
}
inline Vector<2> shfl_down(u32 value, u32 lanes, u32 bounds, u32 mask) {
  return shfl_at_most(value, kg_lane + (lanes & 31), bounds, mask);
}
inline Vector<2> shfl_bfly(u32 value, u32 flipped, u32 bounds, u32 mask) {
  return shfl_at_most(value, kg_lane ^ (flipped & 31), bounds, mask);
}
inline Vector<2> shfl_idx(u32 value, u32 lane, u32 bounds, u32 mask) {
  return shfl_at_most(value, (kg_lane & segment_bits(bounds)) | (lane & 31 & ~segment_bits(bounds)), bounds, mask);
}

inline Vector<1> vote_ballot(pred vote, u32 mask) { return {__ballot_sync(mask, vote)}; }
inline Vector<1> vote_any(pred vote, u32 mask) { return {Bits(__any_sync(mask, vote))}; }
inline Vector<1> vote_all(pred vote, u32 mask) { return {Bits(__all_sync(mask, vote))}; }

inline Vector<2> elect(u32 mask) {
  const int leader = __ffs(__ballot_sync(mask, true)) - 1;
  return {Bits(leader), leader == kg_lane};
}

template <class T, class Operation> Bits redux(Bits value, u32 mask) {
  return reduce_lanes(mask, value, compute<T, Operation, plain, Bits, Bits>);
}

}  // namespace kg::ptx
