// The small value types around a tensor: dtypes, devices, options, shapes and scalars.
#pragma once

// In the order of DTYPES in devices/aten.py.
#define KG_SCALAR_TYPES(X)                                                                         \
  X(uint8_t, Byte) X(int8_t, Char) X(int16_t, Short) X(int, Int) X(int64_t, Long) X(c10::Half, Half) \
  X(float, Float) X(double, Double) X(bool, Bool) X(c10::BFloat16, BFloat16)                         \
  X(c10::Float8_e4m3fn, Float8_e4m3fn) X(c10::Float8_e5m2, Float8_e5m2) X(c10::Float8_e8m0fnu, Float8_e8m0fnu) \
  X(c10::Float4_e2m1fn_x2, Float4_e2m1fn_x2) X(uint16_t, UInt16) X(uint32_t, UInt32) X(uint64_t, UInt64)

namespace c10 {
using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;

#define X(Type, Name) Name,
enum class ScalarType : int8_t { KG_SCALAR_TYPES(X) Undefined };
#undef X
#define X(Type, Name) constexpr ScalarType k##Name = ScalarType::Name;
KG_SCALAR_TYPES(X)
#undef X
constexpr ScalarType kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong, kFloat16 = kHalf,
                     kFloat32 = kFloat, kFloat64 = kDouble, kU8 = kByte, kI32 = kInt, kI64 = kLong, kF16 = kHalf,
                     kF32 = kFloat, kF64 = kDouble;
using Dtype = ScalarType;

template <class T> struct CppTypeToScalarType;
#define X(Type, Name) \
  template <> struct CppTypeToScalarType<Type> { static constexpr ScalarType value = k##Name; };
KG_SCALAR_TYPES(X)
#undef X

const char* toString(ScalarType type);
size_t elementSize(ScalarType type);
inline bool isFloatingType(ScalarType t) { return t >= kHalf && t <= kFloat4_e2m1fn_x2 && t != kBool; }
std::ostream& operator<<(std::ostream& out, ScalarType type);

enum class DeviceType : int8_t { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
using DeviceIndex = int8_t;

enum class Layout : int8_t { Strided };
constexpr Layout kStrided = Layout::Strided;

// In the order of MEMORY_FORMATS in devices/aten.py.
enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

class Device {
 public:
  Device(DeviceType type, DeviceIndex = 0) : type_(type) {}
  Device(const std::string& name) : type_(name.rfind("cuda", 0) == 0 ? kCUDA : kCPU) {}
  Device(const char* name) : Device(std::string(name)) {}
  DeviceType type() const { return type_; }
  DeviceIndex index() const { return is_cuda() ? 0 : -1; }  // a worker sees one GPU
  bool is_cuda() const { return type_ == kCUDA; }
  bool is_cpu() const { return type_ == kCPU; }
  std::string str() const { return is_cuda() ? "cuda:0" : "cpu"; }
  bool operator==(const Device& other) const { return type_ == other.type_; }
  bool operator!=(const Device& other) const { return type_ != other.type_; }

 private:
  DeviceType type_;
};
inline std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.str(); }

// What `tensor.dtype()` and `tensor.type()` return.
struct TypeMeta {
  ScalarType type;
  bool on_device = false;
  operator ScalarType() const { return type; }
  ScalarType toScalarType() const { return type; }
  ScalarType scalarType() const { return type; }
  bool is_cuda() const { return on_device; }
  size_t itemsize() const { return elementSize(type); }
  const char* name() const { return toString(type); }
};

struct TensorOptions {
  optional<ScalarType> dtype_;
  optional<Device> device_;
  optional<MemoryFormat> format_;

  TensorOptions() = default;
  TensorOptions(ScalarType type) : dtype_(type) {}
  TensorOptions(TypeMeta type) : dtype_(type.type) {}
  TensorOptions(Device device) : device_(device) {}
  TensorOptions(DeviceType device) : device_(device) {}

  TypeMeta dtype() const { return {dtype_.value_or(kFloat)}; }
  Device device() const { return device_.value_or(kCPU); }
  TensorOptions dtype(ScalarType type) const { auto copy = *this; copy.dtype_ = type; return copy; }
  TensorOptions device(Device device, int = 0) const { auto copy = *this; copy.device_ = device; return copy; }
  TensorOptions memory_format(MemoryFormat format) const { auto copy = *this; copy.format_ = format; return copy; }
  TensorOptions layout(Layout) const { return *this; }
  TensorOptions requires_grad(bool) const { return *this; }
  TensorOptions pinned_memory(bool) const { return *this; }
};
inline TensorOptions dtype(ScalarType type) { return type; }
template <class T> TensorOptions dtype() { return CppTypeToScalarType<T>::value; }
inline TensorOptions device(Device device) { return device; }
inline TensorOptions requires_grad(bool = true) { return {}; }

// Owns its elements, unlike PyTorch's, so that one made from a braced list can't dangle.
template <class T> class ArrayRef : public std::vector<T> {
 public:
  ArrayRef() = default;
  ArrayRef(const T& only) : std::vector<T>(1, only) {}
  ArrayRef(std::initializer_list<T> items) : std::vector<T>(items) {}
  ArrayRef(const std::vector<T>& items) : std::vector<T>(items) {}
  ArrayRef(const T* first, size_t count) : std::vector<T>(first, first + count) {}
  ArrayRef(const T* first, const T* last) : std::vector<T>(first, last) {}
  template <size_t Count> ArrayRef(const T (&items)[Count]) : ArrayRef(items, Count) {}
  template <size_t Count> ArrayRef(const std::array<T, Count>& items) : ArrayRef(items.data(), Count) {}
  std::vector<T> vec() const { return *this; }
  bool equals(const ArrayRef& other) const { return *this == other; }
  ArrayRef slice(size_t first, size_t count) const { return ArrayRef(this->data() + first, count); }
  ArrayRef slice(size_t first) const { return slice(first, this->size() - first); }
};
using IntArrayRef = ArrayRef<int64_t>;
std::ostream& operator<<(std::ostream& out, const IntArrayRef& sizes);

class Scalar {
 public:
  Scalar() : Scalar(0) {}
  explicit Scalar(kg::Object value) : value_(value) {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Scalar(T value)
      : value_(std::is_same_v<T, bool> ? kg::Object::boolean(value)
               : std::is_integral_v<T> ? kg::Object::integer(value)
                                       : kg::Object::real(value)) {}
  template <class T> T to() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>)
      return T(kg::call_python("truncate", {value_}).as_integer());
    else
      return T(value_.as_real());
  }
  float toFloat() const { return to<float>(); }
  double toDouble() const { return to<double>(); }
  int toInt() const { return to<int>(); }
  int64_t toLong() const { return to<int64_t>(); }
  bool toBool() const { return to<bool>(); }
  const kg::Object& object() const { return value_; }

 private:
  kg::Object value_;
};

int64_t maybe_wrap_dim(int64_t dim, int64_t rank);
}  // namespace c10

#if __cplusplus < 202002  // the bridge holds C++17's members
extern template class std::vector<int64_t>;
extern template class c10::ArrayRef<int64_t>;
#endif
