// torch::Tensor. Sizes and the data pointer are read once, so a launch costs no trip into Python.
#pragma once
#include "operators.h"

namespace at {
class Tensor;
}

namespace kg {

// Any argument of an ATen operator. devices/aten.py matches these against the operator's schema.
struct Argument {
  Object value;

  Argument();  // `{}`: an empty list or no value, whichever the schema wants
  explicit Argument(Object object) : value(object) {}
  Argument(std::initializer_list<Argument> items);
  Argument(const at::Tensor& tensor);
  Argument(const c10::Scalar& scalar) : value(scalar.object()) {}
  Argument(c10::ScalarType type);
  Argument(c10::TypeMeta type) : Argument(type.type) {}
  Argument(c10::Device device) : Argument(c10::TensorOptions(device)) {}
  Argument(c10::DeviceType device) : Argument(c10::TensorOptions(device)) {}
  Argument(c10::MemoryFormat format) : Argument(c10::TensorOptions().memory_format(format)) {}
  Argument(const c10::TensorOptions& options);
  Argument(std::nullopt_t) : value(Object::none()) {}
  Argument(const char* text) : value(Object::text(text)) {}
  Argument(const std::string& text) : value(Object::text(text)) {}
  Argument(const std::vector<int64_t>& sizes);
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Argument(T number)
      : value(std::is_same_v<T, bool> ? Object::boolean(number)
              : std::is_integral_v<T> ? Object::integer(number)
                                      : Object::real(number)) {}
  template <class T> Argument(const std::optional<T>& maybe) : value(maybe ? Argument(*maybe).value : Object::none()) {}
  template <class T> Argument(const std::initializer_list<T>& items) : Argument(std::vector<T>(items)) {}
  template <class T> Argument(const std::vector<T>& items) {
    std::vector<Object> objects;
    for (const T& item : items) objects.push_back(Argument(item).value);
    value = Object::list(objects.data(), objects.size());
  }
};

extern const Argument absent;

Object call_operator(const char* name, std::initializer_list<const Argument*> arguments);
std::tuple<at::Tensor, at::Tensor> as_pair(const Object& result);
std::tuple<at::Tensor, at::Tensor, at::Tensor> as_triple(const Object& result);
std::vector<at::Tensor> as_tensors(const Object& result);

}  // namespace kg

#define KG_OPTIONAL(name) const kg::Argument& name = kg::absent
#define KG_PARAMETERS \
  KG_OPTIONAL(a), KG_OPTIONAL(b), KG_OPTIONAL(c), KG_OPTIONAL(d), KG_OPTIONAL(e), KG_OPTIONAL(f), KG_OPTIONAL(g), KG_OPTIONAL(h)
#define KG_CALL(name, self) kg::call_operator(name, {&self, &a, &b, &c, &d, &e, &f, &g, &h})

namespace at {

class Tensor {
 public:
  Tensor();
  explicit Tensor(const kg::Object& object);
  Tensor(const Tensor&);
  ~Tensor();
  Tensor& operator=(const Tensor&) &;
  Tensor& operator=(const kg::Argument& values) &&;  // `tensor[i] = values` copies, as in PyTorch

  kg::Object object() const;
  bool defined() const;
  int64_t dim() const;
  int64_t ndimension() const { return dim(); }
  int64_t numel() const;
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  const IntArrayRef& sizes() const;
  const IntArrayRef& strides() const;
  int64_t element_size() const { return elementSize(scalar_type()); }
  size_t itemsize() const { return element_size(); }
  size_t nbytes() const { return numel() * element_size(); }
  ScalarType scalar_type() const;
  TypeMeta dtype() const { return {scalar_type(), is_cuda()}; }
  TypeMeta type() const { return dtype(); }
  bool is_floating_point() const { return isFloatingType(scalar_type()); }
  bool is_cuda() const;
  bool is_cpu() const { return !is_cuda(); }
  Device device() const { return is_cuda() ? kCUDA : kCPU; }
  DeviceIndex get_device() const { return device().index(); }
  Layout layout() const { return kStrided; }
  TensorOptions options() const;
  bool requires_grad() const;
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  bool is_same_size(const Tensor& other) const { return sizes() == other.sizes(); }

  void* data_ptr() const;
  void* mutable_data_ptr() const { return data_ptr(); }
  const void* const_data_ptr() const { return data_ptr(); }
  template <class T> T* data_ptr() const { return (T*)typed_data(CppTypeToScalarType<std::remove_const_t<T>>::value); }
  template <class T> T* data() const { return data_ptr<T>(); }
  template <class T> T* mutable_data_ptr() const { return data_ptr<T>(); }
  template <class T> const T* const_data_ptr() const { return data_ptr<T>(); }
  Scalar item() const;
  template <class T> T item() const { return item().to<T>(); }

  template <class T, size_t Rank, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
  GenericPackedTensorAccessor<T, Rank, Traits, Index> generic_packed_accessor() const {
    TORCH_CHECK(dim() == Rank, "TensorAccessor expected ", Rank, " dims but tensor has ", dim());
    GenericPackedTensorAccessor<T, Rank, Traits, Index> accessor{data_ptr<T>()};
    for (size_t i = 0; i < Rank; ++i) accessor.sizes_[i] = size(i), accessor.strides_[i] = stride(i);
    return accessor;
  }
  template <class T, size_t Rank, template <class> class Traits = DefaultPtrTraits> auto packed_accessor32() const {
    return generic_packed_accessor<T, Rank, Traits, int32_t>();
  }
  template <class T, size_t Rank, template <class> class Traits = DefaultPtrTraits> auto packed_accessor64() const {
    return generic_packed_accessor<T, Rank, Traits>();
  }
  template <class T, size_t Rank> auto accessor() const { return generic_packed_accessor<T, Rank>(); }

  Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  Tensor to(KG_PARAMETERS) const;
  Tensor toType(ScalarType type) const { return to(type); }
  Tensor cuda() const { return to(kCUDA); }
  Tensor cpu() const { return to(kCPU); }
  Tensor data() const { return detach(); }
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor operator-() const { return neg(); }
  Tensor& operator+=(const kg::Argument& other) { return add_(other); }
  Tensor& operator-=(const kg::Argument& other) { return sub_(other); }
  Tensor& operator*=(const kg::Argument& other) { return mul_(other); }
  Tensor& operator/=(const kg::Argument& other) { return div_(other); }

#define KG_METHOD(Result, convert, name) \
  Result name(KG_PARAMETERS) const { const kg::Argument self(*this); return convert(KG_CALL(#name, self)); }
#define X(name) KG_METHOD(Tensor, Tensor, name)
  KG_TENSOR_OPERATORS(X)
#undef X
#define X(name) KG_METHOD(Tensor&, reread, name)
  KG_IN_PLACE_OPERATORS(X)
#undef X
  using Pair = std::tuple<Tensor, Tensor>;
#define X(name) Pair name(KG_PARAMETERS) const;
  KG_PAIR_OPERATORS(X)
#undef X
#define X(name) std::vector<Tensor> name(KG_PARAMETERS) const;
  KG_LIST_OPERATORS(X)
#undef X
  Tensor std(KG_PARAMETERS) const;

  // The result type of these two depends on the arguments.
#define X(name)                                             \
  Tensor name() const;                                      \
  Tensor name(const Tensor& other) const;                   \
  Pair name(int64_t dim, bool keepdim = false) const;
  X(min) X(max)
#undef X

 private:
  struct Facts;
  const Facts& facts() const;
  void* typed_data(ScalarType expected) const;
  Tensor& reread(const kg::Object&) const;  // after an operator that may have changed the shape in place
  ::std::shared_ptr<Facts> facts_;
};

using TensorList = ArrayRef<Tensor>;

}  // namespace at
