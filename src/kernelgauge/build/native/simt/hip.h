// HIP's device code on the emulator, with wavefronts of KG_LANES.
#pragma once
#include "../shared/hip.h"

inline unsigned __lane_id() { return kg_lane; }

namespace kg {

template <class T> auto shuffle_from(unsigned long long mask, T value, int lane, int width = KG_LANES) {
  width = std::min(width, KG_LANES);
  return shuffle<Shuffled<T>>(mask, value, (kg_lane & -width) | (lane & (width - 1)), width);
}
template <class T> auto shuffle_down(unsigned long long mask, T value, unsigned delta, int width = KG_LANES) {
  return shuffle<Shuffled<T>>(mask, value, kg_lane + delta, width);
}
template <class T> auto shuffle_up(unsigned long long mask, T value, unsigned delta, int width = KG_LANES) {
  const int source = kg_lane - delta;
  return shuffle<Shuffled<T>>(mask, value, source < (kg_lane & -width) ? -1 : source, width);
}
template <class T> auto shuffle_xor(unsigned long long mask, T value, int bits, int width = KG_LANES) {
  return shuffle<Shuffled<T>>(mask, value, kg_lane ^ bits, width);
}
inline unsigned long long ballot(unsigned long long mask, int vote) {
  return reduce_lanes(mask, (unsigned long long)(vote != 0) << kg_lane, [](auto a, auto b) { return a | b; });
}
inline void sync_wavefront(unsigned long long mask = ~0ull) { meet(mask, 0); }

}  // namespace kg

#define __syncwarp kg::sync_wavefront
#define __activemask() (kg::meet(0, 0).present + 0)
#include "../shared/wavefront.h"
