// A CUDA runtime library over AMD's: host code links to it in place of libcudart, as it does to the emulator.
// Streams, events and pointers pass through. So do flags, kinds of copy and the common errors, which HIP numbers alike.
#include <cuda_runtime_api.h>

#include "attributes.h"

#define KG_RENAMED(cuda_name, hip_name, parameters, ...) \
  extern "C" cudaError_t hip_name parameters;            \
  cudaError_t cuda_name parameters { return hip_name(__VA_ARGS__); }
#define KG_SAME(name, parameters, ...) KG_RENAMED(cuda##name, hip##name, parameters, __VA_ARGS__)

KG_SAME(GetLastError, ())
KG_SAME(PeekAtLastError, ())
KG_SAME(DeviceSynchronize, ())
KG_SAME(GetDevice, (int* device), device)
KG_SAME(GetDeviceCount, (int* count), count)
KG_SAME(SetDevice, (int device), device)
KG_SAME(Malloc, (void** data, size_t bytes), data, bytes)
KG_SAME(MallocAsync, (void** data, size_t bytes, cudaStream_t stream), data, bytes, stream)
KG_SAME(Free, (void* data), data)
KG_SAME(FreeAsync, (void* data, cudaStream_t stream), data, stream)
KG_SAME(Memcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind), to, from, bytes, kind)
KG_SAME(MemcpyAsync, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream), to, from,
        bytes, kind, stream)
KG_SAME(Memset, (void* to, int value, size_t bytes), to, value, bytes)
KG_SAME(MemsetAsync, (void* to, int value, size_t bytes, cudaStream_t stream), to, value, bytes, stream)
KG_SAME(StreamCreate, (cudaStream_t* stream), stream)
KG_SAME(StreamCreateWithFlags, (cudaStream_t* stream, unsigned flags), stream, flags)
KG_SAME(StreamDestroy, (cudaStream_t stream), stream)
KG_SAME(StreamSynchronize, (cudaStream_t stream), stream)
KG_SAME(StreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags), stream, event, flags)
KG_SAME(EventCreate, (cudaEvent_t* event), event)
KG_SAME(EventCreateWithFlags, (cudaEvent_t* event, unsigned flags), event, flags)
KG_SAME(EventDestroy, (cudaEvent_t event), event)
KG_SAME(EventRecord, (cudaEvent_t event, cudaStream_t stream), event, stream)
KG_SAME(EventSynchronize, (cudaEvent_t event), event)
KG_SAME(EventElapsedTime, (float* ms, cudaEvent_t start, cudaEvent_t stop), ms, start, stop)
KG_RENAMED(cudaLibraryUnload, hipModuleUnload, (cudaLibrary_t library), library)
KG_RENAMED(cudaLibraryGetKernel, hipModuleGetFunction, (cudaKernel_t* kernel, cudaLibrary_t library, const char* name),
           kernel, library, name)
KG_RENAMED(cudaLibraryGetGlobal, hipModuleGetGlobal,
           (void** address, size_t* bytes, cudaLibrary_t library, const char* name), address, bytes, library, name)
KG_RENAMED(cudaOccupancyMaxActiveBlocksPerMultiprocessor, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
           (int* blocks, const void* kernel, int threads, size_t bytes), blocks, kernel, threads, bytes)

extern "C" {
const char* hipGetErrorString(cudaError_t error);
cudaError_t hipModuleLoad(cudaLibrary_t* library, const char* path);
cudaError_t hipModuleLaunchKernel(const void* kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                  unsigned shared_bytes, cudaStream_t stream, void** arguments, void** extra);
cudaError_t hipDeviceGetAttribute(int* value, int attribute, int device);
cudaError_t hipDeviceGetName(char* name, int length, int device);
}

const char* cudaGetErrorString(cudaError_t error) { return hipGetErrorString(error); }

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption*, void**, unsigned,
                                    cudaLibraryOption*, void**, unsigned) {
  return hipModuleLoad(library, path);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  return hipModuleLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes, stream,
                               arguments, nullptr);
}

// A kernel has all the shared memory without asking, and no part of L2 can be set aside.
cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }
cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return *value = 0, limit == cudaLimitPersistingL2CacheSize ? cudaSuccess : cudaErrorUnsupportedLimit;
}

// CUDA source runs in warps of 32 here too (hiprtc/prelude.h), and host/hip.h tells HIP source its own width.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
#define KG_ASK(name, hip_name, number, field) \
  if (attribute == cudaDevAttr##name) return hipDeviceGetAttribute(value, number, device);
  KG_ATTRIBUTES(KG_ASK)
  return attribute == cudaDevAttrWarpSize ? (*value = 32, cudaSuccess) : cudaErrorInvalidValue;
}

// One attribute at a time, since hipDeviceProp_t is laid out differently from release to release.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  properties->warpSize = 32;
  int value = 0;
#define KG_FILL(name, hip_name, number, field)                                         \
  if (const cudaError_t status = hipDeviceGetAttribute(&value, number, device)) return status; \
  properties->field = value;
  KG_ATTRIBUTES(KG_FILL)
  return hipDeviceGetName(properties->name, sizeof(properties->name), device);
}
