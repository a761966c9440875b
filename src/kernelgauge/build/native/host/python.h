// Python objects, without Python.h: many machines have the interpreter and not its headers.
#pragma once

namespace kg {

// Thrown when Python already holds the exception to report.
struct PythonError : std::runtime_error {
  PythonError() : std::runtime_error("a call into PyTorch failed") {}
};

class Object {
 public:
  Object() = default;
  Object(const Object& other);
  Object& operator=(Object other);
  ~Object();

  static Object steal(void* pointer);
  static Object borrow(void* pointer);
  static Object none();
  static Object boolean(bool value);
  static Object integer(long long value);
  static Object real(double value);
  static Object text(const std::string& value);
  static Object tuple(const Object* items, size_t count);
  static Object list(const Object* items, size_t count);

  void* release();
  void* get() const { return pointer_; }
  bool is_none() const;
  bool as_boolean() const;
  long long as_integer() const;
  double as_real() const;
  std::string as_text() const;
  size_t size() const;
  Object operator[](size_t index) const;

 private:
  void* pointer_ = nullptr;
};

// Calls a function of devices/aten.py.
Object call_python(const char* function, std::initializer_list<Object> arguments);

[[noreturn]] void raise_type_error(const std::string& message);

}  // namespace kg
