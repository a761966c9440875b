// A loaded extension's state, the launch seam, and the C functions that devices/module.py calls.
#include "extension.h"

#undef cudaLaunchKernel
#undef cudaFuncSetAttribute

extern "C" {
extern void* PyExc_RuntimeError;
void* PyErr_Occurred();
void PyErr_SetString(void*, const char*);
}

namespace kg {
namespace {

struct Function {
  std::string name;
  void* pointer;
  size_t arity;
  Module::Invoker invoker;
  std::vector<Object> keywords;  // (name,) or (name, default)
};

struct Kernel {
  const void* handle = nullptr;
  bool used = false;
  std::map<cudaFuncAttribute, int> attributes;  // often set just once, so a new image must inherit them
};

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
};

// A stack, since a launch's arguments may launch kernels themselves.
thread_local std::vector<Configuration> configurations;
thread_local Kernel** probe = nullptr;

long long launches = 0;
cudaError_t first_launch_error = cudaSuccess;

// Calls the stub, which names its kernel in place of launching it. It only takes its parameters' addresses.
Kernel& kernel_of(const void* stub) {
  Kernel* found = nullptr;
  probe = &found;
  ((void (*)())stub)();
  probe = nullptr;
  TORCH_CHECK(found, "CUDA error: invalid device function");
  return *found;
}

template <class Work> void* guarded(Work work) {
  try {
    return work().release();
  } catch (const std::exception& error) {
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_RuntimeError, error.what());
  } catch (...) {
    PyErr_SetString(PyExc_RuntimeError, "the extension threw an unknown C++ exception");
  }
  return nullptr;
}

}  // namespace

struct Module::State {
  std::vector<Function> functions;
  std::map<std::string, Kernel, std::less<>> kernels;
  std::map<std::string, char*> variables;
};

Module::State& Module::state() { return *(state_ ? state_ : state_ = new State); }

void Module::add(const char* name, void* function, size_t arity, Invoker invoker) {
  state().functions.push_back({name, function, arity, invoker, {}});
}

void Module::annotate(const Keyword& keyword) {
  const Object parts[] = {Object::text(keyword.name), keyword.fallback};
  state().functions.back().keywords.push_back(Object::tuple(parts, keyword.fallback.get() ? 2 : 1));
}

bool configure(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return false;
}

void launch_configured(Module& module, const char* stub_name, void** arguments) {
  const auto found = module.state().kernels.find(stub_name);
  TORCH_CHECK(found != module.state().kernels.end(), "the loaded image has no kernel ", stub_name);
  found->second.used = true;
  if (probe) return void(*probe = &found->second);
  TORCH_CHECK(!configurations.empty(), "a __global__ function was called without <<<...>>>");
  const Configuration at = configurations.back();
  configurations.pop_back();
  count_launch(cudaLaunchKernel(found->second.handle, at.grid, at.block, arguments, at.shared_bytes, at.stream));
}

cudaError_t count_launch(cudaError_t status) {
  ++launches;
  if (first_launch_error == cudaSuccess) first_launch_error = status;
  return status;
}

const void* kernel_handle(const void* stub) { return kernel_of(stub).handle; }

cudaError_t set_kernel_attribute(const void* stub, cudaFuncAttribute attribute, int value) {
  Kernel& kernel = kernel_of(stub);
  const cudaError_t status = cudaFuncSetAttribute(kernel.handle, attribute, value);
  if (status == cudaSuccess) kernel.attributes[attribute] = value;
  return status;
}

char* variable_address(Module& module, const char* name) {
  const auto found = module.state().variables.find(name);
  TORCH_CHECK(found != module.state().variables.end(), "CUDA error: invalid device symbol ", name);
  return found->second;
}

}  // namespace kg

using kg::Object;

// [(name, arity, keywords)]
extern "C" void* kg_functions(kg::Module* module) {
  return kg::guarded([&] {
    std::vector<Object> rows;
    for (const auto& function : module->state().functions) {
      const Object row[] = {Object::text(function.name), Object::integer(function.arity),
                            Object::list(function.keywords.data(), function.keywords.size())};
      rows.push_back(Object::tuple(row, 3));
    }
    return Object::list(rows.data(), rows.size());
  });
}

extern "C" void* kg_call(kg::Module* module, int index, void* arguments) {
  return kg::guarded([&] {
    const auto& function = module->state().functions[index];
    return function.invoker(function.pointer, Object::borrow(arguments));
  });
}

extern "C" void kg_bind_kernel(kg::Module* module, const char* stub_name, const void* handle) {
  auto& kernel = module->state().kernels[stub_name];
  kernel.handle = handle;
  for (const auto& [attribute, value] : kernel.attributes) cudaFuncSetAttribute(handle, attribute, value);
}

extern "C" void kg_bind_variable(kg::Module* module, const char* name, char* address) {
  module->state().variables[name] = address;
}

// The stubs' names of the kernels that were launched, or asked about, since the last time.
extern "C" void* kg_take_kernels(kg::Module* module) {
  return kg::guarded([&] {
    std::vector<Object> names;
    for (auto& [name, kernel] : module->state().kernels)
      if (std::exchange(kernel.used, false)) names.push_back(Object::text(name));
    return Object::list(names.data(), names.size());
  });
}

// How many kernels were launched since the last time, and the first error among those launches.
extern "C" long long kg_take_launches(int* first_error) {
  *first_error = std::exchange(kg::first_launch_error, cudaSuccess);
  return std::exchange(kg::launches, 0);
}
