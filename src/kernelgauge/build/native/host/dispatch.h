// The AT_DISPATCH macros: run a lambda with `scalar_t` bound to a tensor's element type.
#pragma once

namespace kg {
template <c10::ScalarType> struct CppType;
#define X(Type, Name) \
  template <> struct CppType<c10::k##Name> { using type = Type; };
KG_SCALAR_TYPES(X)
#undef X
}  // namespace kg

#define AT_DISPATCH_CASE(scalar_type, ...)                      \
  case scalar_type: {                                           \
    using scalar_t = typename kg::CppType<scalar_type>::type;   \
    return __VA_ARGS__();                                       \
  }

#define AT_DISPATCH_SWITCH(type, name, ...)                                                 \
  [&] {                                                                                     \
    const c10::ScalarType kg_type = type;                                                   \
    switch (kg_type) {                                                                      \
      __VA_ARGS__                                                                           \
      default: AT_ERROR('"', name, "\" not implemented for '", kg_type, "'");               \
    }                                                                                       \
  }()

#define AT_DISPATCH_CASE_FLOATING_TYPES(...) \
  AT_DISPATCH_CASE(c10::kDouble, __VA_ARGS__) AT_DISPATCH_CASE(c10::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...)                                            \
  AT_DISPATCH_CASE(c10::kByte, __VA_ARGS__) AT_DISPATCH_CASE(c10::kChar, __VA_ARGS__)   \
  AT_DISPATCH_CASE(c10::kShort, __VA_ARGS__) AT_DISPATCH_CASE(c10::kInt, __VA_ARGS__)   \
  AT_DISPATCH_CASE(c10::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) \
  AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)

#define KG_DISPATCH_0(CASES, type, name, ...) AT_DISPATCH_SWITCH(type, name, CASES(__VA_ARGS__))
#define KG_DISPATCH_1(CASES, extra, type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, CASES(__VA_ARGS__) AT_DISPATCH_CASE(extra, __VA_ARGS__))
#define KG_DISPATCH_2(CASES, first, second, type, name, ...) \
  AT_DISPATCH_SWITCH(type, name, CASES(__VA_ARGS__) AT_DISPATCH_CASE(first, __VA_ARGS__) AT_DISPATCH_CASE(second, __VA_ARGS__))

#define AT_DISPATCH_FLOATING_TYPES(...) KG_DISPATCH_0(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) KG_DISPATCH_1(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) KG_DISPATCH_2(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) AT_DISPATCH_FLOATING_TYPES_AND(c10::kHalf, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) KG_DISPATCH_0(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) KG_DISPATCH_0(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) KG_DISPATCH_1(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) KG_DISPATCH_2(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
