// The names of <mma.h> that can stand outside a device function's body, where the host's compiler sees them too.
#pragma once

namespace nvcuda::wmma {

struct row_major;
struct col_major;
struct matrix_a;
struct matrix_b;
struct accumulator;
namespace precision { struct tf32; }
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment;

}  // namespace nvcuda::wmma
