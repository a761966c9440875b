// <type_traits>, from CUDA's copy of the standard library. The commonest few are in prelude.h, which is quicker to read.
#pragma once
#include "cccl.h"

#include <cuda/std/type_traits>
#include <cuda/std/utility>

namespace std {
#define KG_TRAIT(name, suffix) using ::cuda::std::name, ::cuda::std::name##suffix;
KG_TRAIT(enable_if, _t) KG_TRAIT(decay, _t) KG_TRAIT(common_type, _t) KG_TRAIT(make_signed, _t) KG_TRAIT(make_unsigned, _t)
KG_TRAIT(remove_cv, _t) KG_TRAIT(remove_const, _t) KG_TRAIT(remove_reference, _t) KG_TRAIT(remove_pointer, _t)
KG_TRAIT(is_integral, _v) KG_TRAIT(is_floating_point, _v) KG_TRAIT(is_arithmetic, _v) KG_TRAIT(is_signed, _v)
KG_TRAIT(is_unsigned, _v) KG_TRAIT(is_pointer, _v) KG_TRAIT(is_const, _v)
using ::cuda::std::integral_constant, ::cuda::std::bool_constant, ::cuda::std::true_type, ::cuda::std::false_type;
using ::cuda::std::index_sequence, ::cuda::std::make_index_sequence, ::cuda::std::declval;
using ::cuda::std::integer_sequence, ::cuda::std::make_integer_sequence;
}  // namespace std
