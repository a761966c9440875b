// The seam. Every kernel in host code is a stub that ends here, so swapping the device's image swaps what runs.
#pragma once

namespace kg {

// `kernel<<<...>>>(arguments)` is rewritten as `kg::configure(...) ? (void)0 : kernel(arguments)`.
bool configure(dim3 grid, dim3 block = 1, size_t shared_bytes = 0, cudaStream_t stream = nullptr);
cudaError_t count_launch(cudaError_t status);
void launch_configured(Module& module, const char* stub_name, void** arguments);

template <class Stub, class... Parameters> void launch(const Parameters&... parameters) {
  void* arguments[] = {(void*)&parameters..., nullptr};
  launch_configured(this_module, typeid(Stub).name(), arguments);
}

// The device's handle for the kernel whose stub is at this address.
const void* kernel_handle(const void* stub);
cudaError_t set_kernel_attribute(const void* stub, cudaFuncAttribute attribute, int value);
char* variable_address(Module& module, const char* name);

// The runtime calls that name a kernel. Each swaps the stub for the handle.
#define KG_TAKES_KERNEL(name, ...) \
  template <class Kernel, class... Rest> cudaError_t name##_(__VA_ARGS__ Kernel kernel, Rest... rest)
#define KG_HANDLE kernel_handle((const void*)kernel)
KG_TAKES_KERNEL(cudaFuncSetAttribute) { return set_kernel_attribute((const void*)kernel, rest...); }
KG_TAKES_KERNEL(cudaFuncSetCacheConfig) { return cudaFuncSetCacheConfig(KG_HANDLE, rest...); }
KG_TAKES_KERNEL(cudaFuncGetAttributes, cudaFuncAttributes* out, ) { return cudaFuncGetAttributes(out, KG_HANDLE); }
KG_TAKES_KERNEL(cudaOccupancyMaxPotentialBlockSize, int* grid, int* block, ) {
  return cudaOccupancyMaxPotentialBlockSize(grid, block, KG_HANDLE, rest...);
}
#define KG_ASKS_OF_KERNEL(name) KG_TAKES_KERNEL(name, int* out, ) { return name(out, KG_HANDLE, rest...); }
KG_ASKS_OF_KERNEL(cudaOccupancyMaxActiveBlocksPerMultiprocessor)
KG_ASKS_OF_KERNEL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
KG_ASKS_OF_KERNEL(cudaOccupancyMaxActiveClusters)
KG_ASKS_OF_KERNEL(cudaOccupancyMaxPotentialClusterSize)
#define KG_LAUNCHES_KERNEL(name)                                                                      \
  template <class Kernel> cudaError_t name##_(Kernel kernel, dim3 grid, dim3 block, void** arguments, \
                                              size_t shared_bytes = 0, cudaStream_t stream = nullptr) { \
    return count_launch(name(KG_HANDLE, grid, block, arguments, shared_bytes, stream));               \
  }
KG_LAUNCHES_KERNEL(cudaLaunchKernel)
KG_LAUNCHES_KERNEL(cudaLaunchCooperativeKernel)

template <class Kernel> cudaError_t cudaLaunchKernelExC_(const cudaLaunchConfig_t* config, Kernel kernel, void** arguments) {
  return count_launch(cudaLaunchKernelExC(config, KG_HANDLE, arguments));
}
template <class... Parameters, class... Given>
cudaError_t cudaLaunchKernelEx_(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Given&&... given) {
  return [&](Parameters... converted) {
    void* arguments[] = {(void*)&converted..., nullptr};
    return cudaLaunchKernelExC_(config, kernel, arguments);
  }(std::forward<Given>(given)...);
}

inline cudaError_t copy_to_variable(const char* name, const void* from, size_t bytes, size_t offset = 0,
                                    cudaMemcpyKind = cudaMemcpyDefault, cudaStream_t stream = nullptr) {
  return cudaMemcpyAsync(variable_address(this_module, name) + offset, from, bytes, cudaMemcpyDefault, stream);
}
inline cudaError_t copy_from_variable(void* to, const char* name, size_t bytes, size_t offset = 0,
                                      cudaMemcpyKind = cudaMemcpyDefault) {
  return cudaMemcpy(to, variable_address(this_module, name) + offset, bytes, cudaMemcpyDefault);
}

}  // namespace kg

#define cudaFuncSetAttribute kg::cudaFuncSetAttribute_
#define cudaFuncSetCacheConfig kg::cudaFuncSetCacheConfig_
#define cudaFuncGetAttributes kg::cudaFuncGetAttributes_
#define cudaOccupancyMaxActiveBlocksPerMultiprocessor kg::cudaOccupancyMaxActiveBlocksPerMultiprocessor_
#define cudaOccupancyMaxPotentialBlockSize kg::cudaOccupancyMaxPotentialBlockSize_
#define cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags kg::cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_
#define cudaOccupancyMaxActiveClusters kg::cudaOccupancyMaxActiveClusters_
#define cudaOccupancyMaxPotentialClusterSize kg::cudaOccupancyMaxPotentialClusterSize_
#define cudaLaunchKernelExC kg::cudaLaunchKernelExC_
#define cudaLaunchKernelEx kg::cudaLaunchKernelEx_
#define cudaLaunchKernel kg::cudaLaunchKernel_
#define cudaLaunchCooperativeKernel kg::cudaLaunchCooperativeKernel_
#define cudaMemcpyToSymbol(symbol, ...) kg::copy_to_variable(#symbol, __VA_ARGS__)
#define cudaMemcpyToSymbolAsync cudaMemcpyToSymbol
#define cudaMemcpyFromSymbol(to, symbol, ...) kg::copy_from_variable(to, #symbol, __VA_ARGS__)
#define cudaGetSymbolAddress(out, symbol) (*(out) = kg::variable_address(kg::this_module, #symbol), cudaSuccess)
