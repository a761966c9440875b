// The part of pybind11 that extensions use: PYBIND11_MODULE and `m.def`.
#pragma once

namespace kg {

template <class T> struct Tag {};

at::Tensor from_python(const Object& object, Tag<at::Tensor>);
c10::ScalarType from_python(const Object& object, Tag<c10::ScalarType>);
inline c10::Scalar from_python(const Object& object, Tag<c10::Scalar>) { return c10::Scalar(object); }
inline std::string from_python(const Object& object, Tag<std::string>) { return object.as_text(); }

template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>> T from_python(const Object& object, Tag<T>) {
  if constexpr (std::is_same_v<T, bool>) {
    return object.as_boolean();
  } else if constexpr (std::is_integral_v<T>) {
    const long long value = object.as_integer();
    if ((long long)T(value) != value) raise_type_error(std::to_string(value) + " does not fit the parameter's type");
    return T(value);
  } else {
    return T(object.as_real());
  }
}
template <class T> std::optional<T> from_python(const Object& object, Tag<std::optional<T>>) {
  return object.is_none() ? std::nullopt : std::optional<T>(from_python(object, Tag<T>()));
}
template <class T> std::vector<T> from_python(const Object& object, Tag<std::vector<T>>) {
  std::vector<T> items;
  for (size_t i = 0; i < object.size(); ++i) items.push_back(from_python(object[i], Tag<T>()));
  return items;
}
template <class T> c10::ArrayRef<T> from_python(const Object& object, Tag<c10::ArrayRef<T>>) {
  return from_python(object, Tag<std::vector<T>>());
}
template <class... T> std::tuple<T...> from_python(const Object& object, Tag<std::tuple<T...>>) {
  size_t next = 0;
  return std::tuple<T...>{from_python(object[next++], Tag<T>())...};
}
template <class A, class B> std::pair<A, B> from_python(const Object& object, Tag<std::pair<A, B>>) {
  return {from_python(object[0], Tag<A>()), from_python(object[1], Tag<B>())};
}

template <class T> Object to_python(const T& value) { return Argument(value).value; }
template <class... T> Object to_python(const std::tuple<T...>& values) {
  return std::apply(
      [](const auto&... each) {
        const Object items[] = {to_python(each)...};
        return Object::tuple(items, sizeof...(T));
      },
      values);
}
template <class A, class B> Object to_python(const std::pair<A, B>& pair) {
  return to_python(std::make_tuple(pair.first, pair.second));
}

// An lvalue, so that a parameter may be a reference.
template <class T> struct Parameter {
  T value;
  Parameter(const Object& object) : value(from_python(object, Tag<T>())) {}
  T& get() { return value; }
};

template <class Result, class... Parameters, size_t... Index>
Object invoke(Result (*function)(Parameters...), const Object& arguments, std::index_sequence<Index...>) {
  if constexpr (std::is_void_v<Result>) {
    function(Parameter<std::decay_t<Parameters>>(arguments[Index]).get()...);
    return Object::none();
  } else {
    return to_python(function(Parameter<std::decay_t<Parameters>>(arguments[Index]).get()...));
  }
}

struct Keyword {
  const char* name;
  Object fallback;
  explicit Keyword(const char* name) : name(name) {}
  Keyword& operator=(const Argument& value) { fallback = value.value; return *this; }
};

// One extension: the functions that Python may call, and the device's handles for its kernels and variables.
class Module {
 public:
  using Invoker = Object (*)(void* function, const Object& arguments);

  template <class Result, class... Parameters, class... Extras>
  Module& def(const char* name, Result (*function)(Parameters...), const Extras&... extras) {
    add(name, (void*)function, sizeof...(Parameters), [](void* erased, const Object& arguments) {
      return invoke((Result(*)(Parameters...))erased, arguments, std::index_sequence_for<Parameters...>());
    });
    (annotate(extras), ...);
    return *this;
  }
  template <class Lambda, class... Extras, class = decltype(&Lambda::operator())>
  Module& def(const char* name, Lambda lambda, const Extras&... extras) { return def(name, +lambda, extras...); }
  const char*& doc() { return doc_; }

  struct State;
  State& state();

 private:
  void add(const char* name, void* function, size_t arity, Invoker invoker);
  void annotate(const Keyword& keyword);
  void annotate(const char*) {}
  State* state_ = nullptr;
  const char* doc_ = nullptr;
};

// Hidden, so that each loaded extension has its own.
__attribute__((visibility("hidden"))) inline Module this_module;

}  // namespace kg

namespace pybind11 {
using arg = kg::Keyword;
using module = kg::Module;
using module_ = kg::Module;
inline std::nullopt_t none() { return std::nullopt; }
}  // namespace pybind11
namespace py = pybind11;

#define PYBIND11_MODULE(name, variable)                                               \
  static void kg_define(kg::Module&);                                                 \
  extern "C" __attribute__((visibility("default"))) kg::Module* kg_open_module() {    \
    static const bool defined = (kg_define(kg::this_module), true);                   \
    return &kg::this_module;                                                          \
  }                                                                                   \
  static void kg_define(kg::Module& variable)
