// HIP's host code: its launch macro, and a device whose wavefront is as wide as the kernels were built for.
#pragma once
#include "../shared/hip.h"

#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...) \
  (kg::configure(grid, block, shared_bytes, stream) ? (void)0 : (kernel)(__VA_ARGS__))

namespace kg {
inline cudaError_t hip_properties(cudaDeviceProp* properties, int device) {
  const cudaError_t status = cudaGetDeviceProperties(properties, device);
  properties->warpSize = KG_LANES;
  return status;
}
inline cudaError_t hip_attribute(int* value, cudaDeviceAttr attribute, int device) {
  if (attribute == cudaDevAttrWarpSize) return *value = KG_LANES, cudaSuccess;
  return cudaDeviceGetAttribute(value, attribute, device);
}
}  // namespace kg

namespace at::cuda {
inline int warp_size() { return KG_LANES; }
static inline cudaDeviceProp* hip_properties(int = 0) {
  static cudaDeviceProp properties;
  properties = *getCurrentDeviceProperties();
  properties.warpSize = KG_LANES;
  return &properties;
}
}  // namespace at::cuda

#define cudaGetDeviceProperties kg::hip_properties
#define cudaDeviceGetAttribute kg::hip_attribute
#define getCurrentDeviceProperties hip_properties
#define getDeviceProperties hip_properties
