#include "extension.h"

// From CPython's stable ABI. The running interpreter supplies them.
extern "C" {
extern char _Py_NoneStruct;
extern void* PyExc_TypeError;
void Py_IncRef(void*);
void Py_DecRef(void*);
void* PyErr_Occurred();
void PyErr_SetString(void*, const char*);
void* PyBool_FromLong(long);
void* PyLong_FromLongLong(long long);
void* PyFloat_FromDouble(double);
void* PyUnicode_FromString(const char*);
void* PyTuple_New(ssize_t);
int PyTuple_SetItem(void*, ssize_t, void*);
void* PySequence_List(void*);
int PyObject_IsTrue(void*);
long long PyLong_AsLongLong(void*);
double PyFloat_AsDouble(void*);
const char* PyUnicode_AsUTF8AndSize(void*, ssize_t*);
ssize_t PySequence_Size(void*);
void* PySequence_GetItem(void*, ssize_t);
void* PyImport_ImportModule(const char*);
void* PyObject_GetAttrString(void*, const char*);
void* PyObject_CallObject(void*, void*);
int Py_IsInitialized();
}

namespace kg {
namespace {
template <class T> T checked(T value) {
  if (PyErr_Occurred()) throw PythonError();
  return value;
}
}  // namespace

Object::Object(const Object& other) : pointer_(other.pointer_) { Py_IncRef(pointer_); }
Object& Object::operator=(Object other) { std::swap(pointer_, other.pointer_); return *this; }
// An extension's static tensors outlive the interpreter.
Object::~Object() { if (pointer_ && Py_IsInitialized()) Py_DecRef(pointer_); }

Object Object::steal(void* pointer) {
  if (!pointer) throw PythonError();
  Object object;
  object.pointer_ = pointer;
  return object;
}
Object Object::borrow(void* pointer) { Py_IncRef(pointer); return steal(pointer); }
void* Object::release() { return std::exchange(pointer_, nullptr); }

Object Object::none() { return borrow(&_Py_NoneStruct); }
Object Object::boolean(bool value) { return steal(PyBool_FromLong(value)); }
Object Object::integer(long long value) { return steal(PyLong_FromLongLong(value)); }
Object Object::real(double value) { return steal(PyFloat_FromDouble(value)); }
Object Object::text(const std::string& value) { return steal(PyUnicode_FromString(value.c_str())); }
Object Object::tuple(const Object* items, size_t count) {
  Object result = steal(PyTuple_New(count));
  for (size_t i = 0; i < count; ++i) PyTuple_SetItem(result.get(), i, Object(items[i]).release());
  return result;
}
Object Object::list(const Object* items, size_t count) { return steal(PySequence_List(tuple(items, count).get())); }

bool Object::is_none() const { return pointer_ == &_Py_NoneStruct; }
bool Object::as_boolean() const { return checked(PyObject_IsTrue(pointer_)); }
long long Object::as_integer() const { return checked(PyLong_AsLongLong(pointer_)); }
double Object::as_real() const { return checked(PyFloat_AsDouble(pointer_)); }
std::string Object::as_text() const { return checked(PyUnicode_AsUTF8AndSize(pointer_, nullptr)); }
size_t Object::size() const { return checked(PySequence_Size(pointer_)); }
Object Object::operator[](size_t index) const { return steal(PySequence_GetItem(pointer_, index)); }

Object call_python(const char* function, std::initializer_list<Object> arguments) {
  static void* const helpers = Object::steal(PyImport_ImportModule("kernelgauge.devices.aten")).release();
  const Object callable = Object::steal(PyObject_GetAttrString(helpers, function));
  return Object::steal(PyObject_CallObject(callable.get(), Object::tuple(arguments.begin(), arguments.size()).get()));
}

void raise_type_error(const std::string& message) {
  PyErr_SetString(PyExc_TypeError, message.c_str());
  throw PythonError();
}

}  // namespace kg
