#include "extension.h"

template class std::vector<int64_t>;
template class c10::ArrayRef<int64_t>;

using kg::Argument;
using kg::Object;

namespace c10 {

const char* toString(ScalarType type) {
#define X(Type, Name) if (type == k##Name) return #Name;
  KG_SCALAR_TYPES(X)
#undef X
  return "Undefined";
}

size_t elementSize(ScalarType type) {
#define X(Type, Name) if (type == k##Name) return sizeof(Type);
  KG_SCALAR_TYPES(X)
#undef X
  AT_ERROR("this dtype has no element size here");
}

std::ostream& operator<<(std::ostream& out, ScalarType type) { return out << toString(type); }

std::ostream& operator<<(std::ostream& out, const IntArrayRef& sizes) {
  out << '[';
  for (size_t i = 0; i < sizes.size(); ++i) out << (i ? ", " : "") << sizes[i];
  return out << ']';
}

int64_t maybe_wrap_dim(int64_t dim, int64_t rank) {
  TORCH_CHECK(-rank <= dim && dim < rank, "Dimension out of range (expected to be in range of [", -rank, ", ",
              rank - 1, "], but got ", dim, ")");
  return dim < 0 ? dim + rank : dim;
}

}  // namespace c10

namespace kg {

const Argument absent((Object()));

Argument::Argument() : value(Object::tuple(nullptr, 0)) {}
Argument::Argument(const at::Tensor& tensor) : value(tensor.object()) {}
Argument::Argument(c10::ScalarType type) : value(call_python("dtype_of", {Object::integer(int(type))})) {}

Argument::Argument(std::initializer_list<Argument> items) {
  std::vector<Object> objects;
  for (const Argument& item : items) objects.push_back(item.value);
  value = Object::list(objects.data(), objects.size());
}

Argument::Argument(const std::vector<int64_t>& sizes) {
  std::vector<Object> objects;
  for (int64_t size : sizes) objects.push_back(Object::integer(size));
  value = Object::list(objects.data(), objects.size());
}

Argument::Argument(const c10::TensorOptions& options)
    : value(call_python("options_of", {options.dtype_ ? Object::integer(int(*options.dtype_)) : Object::none(),
                                       options.device_ ? Object::boolean(options.device_->is_cuda()) : Object::none(),
                                       options.format_ ? Object::integer(int(*options.format_)) : Object::none()})) {}

Object call_operator(const char* name, std::initializer_list<const Argument*> arguments) {
  Object given[9];
  size_t count = 0;
  for (const Argument* argument : arguments)
    if (argument != &absent) given[count++] = argument->value;
  return call_python("call_operator", {Object::text(name), Object::tuple(given, count)});
}

std::tuple<at::Tensor, at::Tensor> as_pair(const Object& r) { return {at::Tensor(r[0]), at::Tensor(r[1])}; }
std::tuple<at::Tensor, at::Tensor, at::Tensor> as_triple(const Object& r) {
  return {at::Tensor(r[0]), at::Tensor(r[1]), at::Tensor(r[2])};
}
std::vector<at::Tensor> as_tensors(const Object& r) { return from_python(r, Tag<std::vector<at::Tensor>>()); }

at::Tensor from_python(const Object& object, Tag<at::Tensor>) {
  if (object.is_none()) raise_type_error("incompatible function arguments: None was passed for a torch::Tensor");
  return at::Tensor(object);
}

c10::ScalarType from_python(const Object& object, Tag<c10::ScalarType>) {
  return c10::ScalarType(call_python("dtype_index", {object}).as_integer());
}

void fail_check(const char* condition, const std::string& message) {
  throw c10::Error(message.empty() ? c10::str("Expected ", condition, " to be true, but got false.") : message);
}

void check_cuda(cudaError_t status) { TORCH_CHECK(status == cudaSuccess, "CUDA error: ", cudaGetErrorString(status)); }

}  // namespace kg

namespace at {

struct Tensor::Facts {
  Object object;
  void* data = nullptr;
  IntArrayRef sizes, strides;
  ScalarType type = ScalarType::Undefined;
  bool on_device = false, contiguous = true;

  Facts() : sizes{0}, strides{1} {}
  explicit Facts(const Object& tensor) : object(tensor) {
    const Object described = kg::call_python("describe", {tensor});
    data = (void*)described[0].as_integer();
    sizes = from_python(described[1], kg::Tag<IntArrayRef>());
    strides = from_python(described[2], kg::Tag<IntArrayRef>());
    type = ScalarType(described[3].as_integer());
    on_device = described[4].as_boolean();
    contiguous = described[5].as_boolean();
  }
};

Tensor::Tensor() = default;
Tensor::Tensor(const Object& object) : facts_(object.is_none() ? nullptr : ::std::make_shared<Facts>(object)) {}
Tensor::Tensor(const Tensor&) = default;
Tensor::~Tensor() = default;
Tensor& Tensor::operator=(const Tensor&) & = default;
Tensor& Tensor::operator=(const Argument& values) && {
  kg::call_python("assign", {object(), values.value});
  return *this;
}

const Tensor::Facts& Tensor::facts() const {
  static const Facts undefined;
  return facts_ ? *facts_ : undefined;
}

Tensor& Tensor::reread(const Object&) const {
  *facts_ = Facts(facts_->object);
  return const_cast<Tensor&>(*this);
}

Object Tensor::object() const { return facts_ ? facts_->object : Object::none(); }
bool Tensor::defined() const { return bool(facts_); }
int64_t Tensor::dim() const { return facts().sizes.size(); }
int64_t Tensor::size(int64_t index) const { return facts().sizes[maybe_wrap_dim(index, dim())]; }
int64_t Tensor::stride(int64_t index) const { return facts().strides[maybe_wrap_dim(index, dim())]; }
const IntArrayRef& Tensor::sizes() const { return facts().sizes; }
const IntArrayRef& Tensor::strides() const { return facts().strides; }
ScalarType Tensor::scalar_type() const { return facts().type; }
bool Tensor::is_cuda() const { return facts().on_device; }
void* Tensor::data_ptr() const { return facts().data; }
TensorOptions Tensor::options() const { return TensorOptions(scalar_type()).device(device()); }
bool Tensor::requires_grad() const { return kg::call_python("requires_grad", {object()}).as_boolean(); }
Scalar Tensor::item() const { return Scalar(kg::call_python("item", {object()})); }

int64_t Tensor::numel() const {
  int64_t count = 1;
  for (int64_t size : facts().sizes) count *= size;
  return count;
}

void* Tensor::typed_data(ScalarType expected) const {
  TORCH_CHECK(scalar_type() == expected, "expected scalar type ", expected, " but found ", scalar_type());
  return data_ptr();
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  if (format == MemoryFormat::Contiguous) return facts().contiguous;
  return kg::call_python("is_contiguous", {object(), Object::integer(int(format))}).as_boolean();
}

Tensor Tensor::contiguous(MemoryFormat format) const { return is_contiguous(format) ? *this : clone(format); }

#undef KG_OPTIONAL
#define KG_OPTIONAL(name) const Argument& name
#define KG_DEFINE(Result, convert, name) \
  Result Tensor::name(KG_PARAMETERS) const { const Argument self(*this); return convert(KG_CALL(#name, self)); }
KG_DEFINE(Tensor, Tensor, to)
KG_DEFINE(Tensor, Tensor, std)
#define X(name) KG_DEFINE(Tensor::Pair, kg::as_pair, name)
KG_PAIR_OPERATORS(X)
#undef X
#define X(name) KG_DEFINE(std::vector<Tensor>, kg::as_tensors, name)
KG_LIST_OPERATORS(X)
#undef X

#define X(name, elementwise)                                                                                  \
  Tensor Tensor::name() const { return a##name(); }                                                           \
  Tensor Tensor::name(const Tensor& other) const { return elementwise(other); }                               \
  Tensor::Pair Tensor::name(int64_t dim, bool keepdim) const {                                                \
    const Argument self(*this), along(dim), keep(keepdim);                                                    \
    return kg::as_pair(kg::call_operator(#name, {&self, &along, &keep}));                                     \
  }
X(min, minimum) X(max, maximum)
#undef X

cudaDeviceProp* cuda::getCurrentDeviceProperties() {
  static cudaDeviceProp properties;
  static const cudaError_t status = cudaGetDeviceProperties(&properties, 0);
  kg::check_cuda(status);
  cudaDeviceGetAttribute(&properties.multiProcessorCount, cudaDevAttrMultiProcessorCount, 0);  // the emulator's varies
  return &properties;
}

}  // namespace at
