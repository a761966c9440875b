// The tables through which the runtime finds an image's kernels and variables.
#pragma once

namespace kg {

template <auto Kernel, class = decltype(Kernel)> struct Entry;

template <auto Kernel, class... Parameters> struct Entry<Kernel, void (*)(Parameters...)> {
  static constexpr unsigned argument_bytes[] = {sizeof(Parameters)..., 0};

  template <size_t... Index> static void unpack(void** arguments, std::index_sequence<Index...>) {
    Kernel(*(Parameters*)arguments[Index]...);
  }
  static void run(void** arguments) { unpack(arguments, std::index_sequence_for<Parameters...>()); }
};

}  // namespace kg

#define KG_TABLE(Row, name) \
  extern "C" __attribute__((visibility("default"))) kg::Row name[]; kg::Row name[] =
#define KG_KERNEL(name, max_threads, shared_bytes, lanes, alignment, ...) \
  {name, kg::Entry<__VA_ARGS__>::run, kg::Entry<__VA_ARGS__>::argument_bytes, max_threads, shared_bytes, lanes, alignment},
#define KG_VARIABLE(name) {#name, (void*)&name, sizeof(name)},
