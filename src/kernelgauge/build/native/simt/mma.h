// <mma.h>. A fragment's tile is spread over the warp's lanes, and each call on it is a meeting of all 32.
#pragma once
#include "../shared/wmma_types.h"

namespace kg {

constexpr unsigned kTf32Bits = 0xFFFFE000u;

struct Place { int row, column; };

// The lanes hold the tile in blocks of eight rows, four lanes to a row. CUDA leaves this open, and no kernel may rely on it.
template <int Rows, int Run> constexpr Place place_in_tile(int lane, int index) {
  const int block = index / Run;
  return {lane / 4 + 8 * (block % (Rows / 8)), (lane % 4 + 4 * (block / (Rows / 8))) * Run + index % Run};
}

struct MatrixCall {
  const void* operation;  // these two must be alike in every lane
  unsigned long long arguments[2];
  void* fragments[4];
  bool done;
};

// `work` runs once for the warp, while every lane still waits here.
template <class Work> void collectively(MatrixCall call, Work work) {
  constexpr unsigned long long kTag = 0x3A5Cull << 48;  // tells these calls from a shuffle's value
  static char operation;
  call.operation = &operation;
  const WarpValues& warp = *kg_meet_warp(0xFFFFFFFFu, (unsigned long long)&call ^ kTag);
  if (call.done) return;
  MatrixCall* calls[32];
  for (int lane = 0; lane < 32; ++lane) {
    calls[lane] = (MatrixCall*)(warp.values[lane] ^ kTag);
    if (!(warp.present >> lane & 1) || (warp.values[lane] ^ kTag) >> 48 || calls[lane]->operation != &operation ||
        memcmp(calls[lane]->arguments, call.arguments, sizeof call.arguments))
      kg_diverged();
    calls[lane]->done = true;
  }
  work(calls);
}

// Calls `visit(element, offset in memory)` for this fragment of every lane.
template <class Fragment, class T, class Visit>
void transfer(const Fragment& fragment, const T* tile, unsigned ldm, bool by_rows, Visit visit) {
  // Every row of the tile must start on 16 bytes. The runtime reports this trap as a misaligned address.
  if ((uintptr_t)tile % 16 || ldm * sizeof(T) % 16) __builtin_trap();
  collectively({nullptr, {(uintptr_t)tile, 2ull * ldm + by_rows}, {(void*)&fragment}}, [&](MatrixCall** calls) {
    for (int lane = 0; lane < 32; ++lane)
      for (int i = 0; i < Fragment::num_elements; ++i) {
        const auto [row, column] = Fragment::place(lane, i);
        visit(((Fragment*)calls[lane]->fragments[0])->x[i],
              by_rows ? size_t(row) * ldm + column : size_t(column) * ldm + row);
      }
  });
}

template <class Fragment, int Rows, int Columns> void gather(MatrixCall** calls, int which, float (&tile)[Rows][Columns]) {
  for (int lane = 0; lane < 32; ++lane)
    for (int i = 0; i < Rows * Columns / 32; ++i) {
      const auto [row, column] = Fragment::place(lane, i);
      const float value = ((Fragment*)calls[lane]->fragments[which])->x[i];
      tile[row][column] = Fragment::is_tf32 ? bit_cast<float>(bit_cast<unsigned>(value) & kTf32Bits) : value;
    }
}

// A tensor core cuts its sum off. So an accumulator that lives through a long product drifts towards zero.
inline float towards_zero(double sum) {
  const float nearest = sum;
  return fabs(nearest) > fabs(sum) && !isinf(nearest) ? bit_cast<float>(bit_cast<unsigned>(nearest) - 1) : nearest;
}

}  // namespace kg

namespace nvcuda::wmma {

inline float __float_to_tf32(float x) {
  return isfinite(x) ? __uint_as_float((__float_as_uint(x) + 0x1000u) & kg::kTf32Bits) : x;
}

template <class Use, int M, int N, int K, class T, class Layout> struct fragment {
  static constexpr bool is_tf32 = std::is_same_v<T, precision::tf32>;
  using element_type = T;
  using storage_element_type = std::conditional_t<is_tf32, float, T>;
  static_assert(!std::is_integral_v<T> && sizeof(storage_element_type) <= 4, "only half, bfloat16 and tf32 are emulated");

  static constexpr int rows = std::is_same_v<Use, matrix_b> ? K : M, columns = std::is_same_v<Use, matrix_a> ? K : N;
  static constexpr int distinct = rows * columns / 32;
  // As in CUDA's header, a half operand has 16 elements whatever its shape, and repeats itself to fill them.
  static constexpr int num_elements = std::is_same_v<T, __half> && !std::is_same_v<Use, accumulator> ? 16 : distinct;
  static constexpr int num_storage_elements = num_elements;
  static constexpr kg::Place place(int lane, int i) { return kg::place_in_tile<rows, is_tf32 ? 1 : 2>(lane, i % distinct); }

  storage_element_type x[num_elements];
  fragment() { memset((void*)x, int(kg_undefined), sizeof x); }
};

template <class Fragment> void fill_fragment(Fragment& tile, const typename Fragment::storage_element_type& value) {
  for (auto& element : tile.x) element = value;
}

template <class Fragment, class T> void load_matrix_sync(Fragment& tile, const T* from, unsigned ldm, layout_t layout) {
  kg::transfer(tile, from, ldm, layout == mem_row_major, [from](T& element, size_t at) { element = from[at]; });
}

template <class Use, int M, int N, int K, class Element, class Layout, class T>
void load_matrix_sync(fragment<Use, M, N, K, Element, Layout>& tile, const T* from, unsigned ldm) {
  load_matrix_sync(tile, from, ldm, std::is_same_v<Layout, row_major> ? mem_row_major : mem_col_major);
}

template <class T, class Fragment> void store_matrix_sync(T* to, const Fragment& tile, unsigned ldm, layout_t layout) {
  kg::transfer(tile, to, ldm, layout == mem_row_major, [to](T& element, size_t at) { to[at] = element; });
}

template <class D, class A, class B, class C> void mma_sync(D& d, const A& a, const B& b, const C& c, bool saturate = false) {
  kg::collectively({nullptr, {saturate}, {&d, (void*)&a, (void*)&b, (void*)&c}}, [=](kg::MatrixCall** calls) {
    float left[A::rows][A::columns], right[B::rows][B::columns];
    kg::gather<A>(calls, 1, left);
    kg::gather<B>(calls, 2, right);
    for (int lane = 0; lane < 32; ++lane)
      for (int i = 0; i < D::num_elements; ++i) {
        const auto [row, column] = D::place(lane, i);
        double sum = float(((C*)calls[lane]->fragments[3])->x[i]);
        for (int k = 0; k < A::columns; ++k) sum += double(left[row][k]) * right[k][column];
        const double largest = sizeof(d.x[0]) == 2 ? 65504.0 : FLT_MAX;
        if (saturate) sum = sum != sum ? 0 : std::clamp(sum, -largest, largest);
        ((D*)calls[lane]->fragments[0])->x[i] = kg::towards_zero(sum);
      }
  });
}

}  // namespace nvcuda::wmma
