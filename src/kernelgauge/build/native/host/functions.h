// ATen's free functions and operators on tensors.
#pragma once

namespace at {

#define KG_FUNCTION(convert, name) \
  inline auto name(const kg::Argument& self, KG_PARAMETERS) { return convert(KG_CALL(#name, self)); }
#define X(name) KG_FUNCTION(Tensor, name)
KG_TENSOR_OPERATORS(X)
KG_IN_PLACE_OPERATORS(X)
X(tensor)
#undef X
#define X(name) KG_FUNCTION(kg::as_pair, name)
KG_PAIR_OPERATORS(X)
#undef X
#define X(name) KG_FUNCTION(kg::as_triple, name)
KG_TRIPLE_OPERATORS(X)
#undef X
#define X(name) KG_FUNCTION(kg::as_tensors, name)
KG_LIST_OPERATORS(X)
#undef X

#define X(name)                                                                              \
  inline Tensor name(const Tensor& self) { return self.name(); }                             \
  inline Tensor name(const Tensor& self, const Tensor& other) { return self.name(other); }   \
  inline auto name(const Tensor& self, int64_t dim, bool keepdim = false) { return self.name(dim, keepdim); }
X(min) X(max)
#undef X

#define X(symbol, name, reflected)                                                              \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { return a.name(b); }         \
  inline Tensor operator symbol(const Tensor& a, const Scalar& b) { return a.name(b); }         \
  inline Tensor operator symbol(const Scalar& a, const Tensor& b) { return reflected; }
X(+, add, b.add(a)) X(-, sub, b.rsub(a)) X(*, mul, b.mul(a)) X(/, div, full_like(b, a).div(b))
X(<, lt, b.gt(a)) X(<=, le, b.ge(a)) X(>, gt, b.lt(a)) X(>=, ge, b.le(a)) X(==, eq, b.eq(a)) X(!=, ne, b.ne(a))
#undef X

// `empty` without the dispatcher, which solutions call to save a microsecond.
using TensorBase = Tensor;
namespace detail {
inline Tensor empty_cuda(IntArrayRef sizes, ScalarType type, optional<Device>, optional<MemoryFormat> format) {
  return empty(sizes.vec(), TensorOptions(type).device(kCUDA).memory_format(format.value_or(MemoryFormat::Contiguous)));
}
}  // namespace detail

inline optional<Device> device_of(const Tensor& tensor) { return tensor.device(); }

template <class T> constexpr T ceil_div(T a, T b) { return (a + b - 1) / b; }

// Solutions always run under no_grad.
struct NoGradGuard {};

}  // namespace at
