// ldmatrix, stmatrix and mma.sync. One register of each lane makes a block of 8 rows of 16 bytes, four lanes to a row.
#pragma once
#include "../mma.h"

namespace kg::ptx {

// Calls `visit(half of a register, element in shared memory)`. Lane 8 m + r gives the address of matrix m's row r.
template <bool Transposed, int Count, class Visit> void visit_rows(char* row, Vector<Count>& registers, Visit visit) {
  collectively({nullptr, {}, {row, &registers}}, [=](MatrixCall** calls) {
    for (int giver = 0; giver < 8 * Count; ++giver) {
      u16* elements = (u16*)calls[giver]->fragments[0];
      require_aligned(elements, 16);
      for (int column = 0; column < 8; ++column) {
        const int place = Transposed ? 8 * column + giver % 8 : 8 * (giver % 8) + column;
        Bits& held = (*(Vector<Count>*)calls[place / 2]->fragments[1])[giver / 8];
        visit(((u16*)&held)[place % 2], elements[column]);
      }
    }
  });
}

template <bool Transposed, int Count> Vector<Count> ldmatrix(char* row) {
  Vector<Count> registers{};
  visit_rows<Transposed>(row, registers, [](u16& held, u16& element) { held = element; });
  return registers;
}

template <bool Transposed, int Count> void stmatrix(char* row, Vector<Count> registers) {
  visit_rows<Transposed>(row, registers, [](u16& held, u16& element) { element = held; });
}

inline Bits movmatrix(u32 held) {
  const WarpValues& warp = meet(0xFFFFFFFFu, held);
  const int row = kg_lane / 4, giver = 8 * (kg_lane % 4) + row / 2, shift = 16 * (row % 2);
  return u16(value_of<u32>(warp, giver) >> shift) | u32(u16(value_of<u32>(warp, giver + 4) >> shift)) << 16;
}

template <class T> constexpr int per_register = 4 / sizeof(T);

template <class T, int Count> KG_INLINE double element_of(const Vector<Count>& registers, int index) {
  return number<T, plain>(registers[index / per_register<T>] >> index % per_register<T> * width<T>);
}

// The m16n8 shapes. A's blocks go down and then across. B is held as its transpose, so its blocks only go across.
template <class Sum, class A, class B, int Modifiers, int OfA, int OfB, int OfSum>
Vector<OfSum> mma(Vector<OfA> a, Vector<OfB> b, Vector<OfSum> sums) {
  collectively({nullptr, {}, {&a, &b, &sums}}, [](MatrixCall** calls) {
    constexpr int run = per_register<A>, depth = OfB * 4 * run;
    double left[16][depth], right[8][depth];
    for (int lane = 0; lane < 32; ++lane) {
      const auto column = [=](int block, int i) { return (4 * block + lane % 4) * run + i % run; };
      for (int i = 0; i < OfA * run; ++i)
        left[lane / 4 + i / run % 2 * 8][column(i / run / 2, i)] = element_of<A>(*(Vector<OfA>*)calls[lane]->fragments[0], i);
      for (int i = 0; i < OfB * run; ++i)
        right[lane / 4][column(i / run, i)] = element_of<B>(*(Vector<OfB>*)calls[lane]->fragments[1], i);
    }
    for (int lane = 0; lane < 32; ++lane) {
      auto& own = *(Vector<OfSum>*)calls[lane]->fragments[2];
      Vector<OfSum> results{};
      for (int i = 0; i < 4; ++i) {
        double sum = element_of<Sum>(own, i);
        for (int k = 0; k < depth; ++k) sum += left[lane / 4 + i / 2 * 8][k] * right[lane % 4 * 2 + i % 2][k];
        if constexpr (std::is_integral_v<Sum>) results[i] = Modifiers & satfinite ? saturate_to<s32>(sum) : s64(sum);
        else results[i / per_register<Sum>] |= bits(Sum(towards_zero(sum))) << i % per_register<Sum> * width<Sum>;
      }
      own = results;
    }
  });
  return sums;
}

}  // namespace kg::ptx
