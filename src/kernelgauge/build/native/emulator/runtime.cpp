// The rest of the CUDA runtime, with an H100's limits, and the calls that frame one run of a solution.
#include <dlfcn.h>

#include <climits>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "emulator.h"

using namespace kg;

namespace {
constexpr int kMaxBlockThreads = 1024, kMaxBlockDepth = 64, kMaxGridHeight = 65535;
constexpr int kSharedBytes = 48 * 1024, kOptInSharedBytes = 227 * 1024, kThreadsPerProcessor = 2048;
// Few, so that a grid sized by the device stays quick to emulate; all of them when only some blocks will run.
constexpr int kFewProcessors = 4, kProcessors = 132;

cudaError_t last_error = cudaSuccess;
std::string last_unsupported;

template <class Entry> Entry* find(cudaLibrary_t library, const char* table, const char* name) {
  for (auto* entry = (Entry*)dlsym(library, table); entry->name; ++entry)
    if (strcmp(entry->name, name) == 0) return entry;
  return nullptr;
}

bool fits(const KernelEntry& kernel, dim3 grid, dim3 block, size_t shared_bytes) {
  if (block.x > kMaxBlockThreads || block.y > kMaxBlockThreads || block.z > kMaxBlockDepth) return false;
  const int threads = block.x * block.y * block.z;
  return threads > 0 && threads <= kernel.max_threads && threads <= kMaxBlockThreads && grid.x && grid.y && grid.z &&
         grid.x <= INT_MAX && grid.y <= kMaxGridHeight && grid.z <= kMaxGridHeight &&
         shared_bytes <= size_t(kernel.max_dynamic_shared_bytes);
}
}  // namespace

Conditions kg::conditions{LLONG_MAX, 1, 1, 0};
Report kg::report;

cudaError_t kg::set_error(cudaError_t error) {
  if (error) last_error = error;
  return error;
}

extern "C" void kg_begin(const Conditions* wanted) {
  cudaDeviceSynchronize();
  conditions = *wanted;
  reset_bands();
  forget_sightings();
  report = {};
  last_error = cudaSuccess;
}

// Unlike a GPU, the emulator is as good as new after a fault.
extern "C" void kg_end(Report* out) {
  cudaDeviceSynchronize();
  inspect_bands();
  *out = std::exchange(report, {});
  if (!unsupported.empty()) out->error = cudaErrorNotSupported, last_unsupported = std::exchange(unsupported, {});
  last_error = cudaSuccess;
  conditions.max_trips = LLONG_MAX;
  conditions.order = 1;
  conditions.dry_run = 0;
}

cudaError_t cudaPeekAtLastError() { return report.error ? cudaError_t(report.error) : last_error; }
cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorMisalignedAddress: return "misaligned address";
    case cudaErrorInvalidAddressSpace: return "an atomic operation on a thread's own variable";
    case cudaErrorIllegalInstruction: return "an integer was divided by zero";
    case cudaErrorLaunchTimeout: return "the launch timed out and was terminated";
    case cudaErrorLaunchFailure: return "the lanes of a warp did not all make the same wmma call or matrix instruction";
    case cudaErrorNotSupported: return last_unsupported.c_str();
    case cudaErrorAssert: return "device-side assert triggered";
    case cudaErrorStreamCaptureUnsupported: return "operation not permitted when stream is capturing";
    default: return "invalid argument";
  }
}
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption*, void**, unsigned,
                                    cudaLibraryOption*, void**, unsigned) {
  *library = (cudaLibrary_t)dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return set_error(*library ? cudaSuccess : cudaErrorInvalidKernelImage);
}
cudaError_t cudaLibraryUnload(cudaLibrary_t library) { return dlclose(library), cudaSuccess; }

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = (cudaKernel_t)find<KernelEntry>(library, "kg_kernels", name);
  return set_error(*kernel ? cudaSuccess : cudaErrorSymbolNotFound);
}

cudaError_t cudaLibraryGetGlobal(void** address, size_t* bytes, cudaLibrary_t library, const char* name) {
  const auto* variable = find<VariableEntry>(library, "kg_variables", name);
  if (!variable) return set_error(cudaErrorSymbolNotFound);
  *address = variable->address, *bytes = variable->bytes;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  const auto& kernel = *(const KernelEntry*)handle;
  if (!fits(kernel, grid, block, shared_bytes)) return set_error(cudaErrorInvalidConfiguration);
  std::vector<std::vector<std::max_align_t>> copies;  // the launch may run long after this call returns
  for (const unsigned* bytes = kernel.argument_bytes; *bytes; ++bytes)
    memcpy(copies.emplace_back(*bytes / sizeof(std::max_align_t) + 1).data(), *arguments++, *bytes);
  enqueue(stream, [&kernel, grid, block, shared_bytes, copies]() mutable {
    std::vector<void*> pointers;
    for (auto& copy : copies) pointers.push_back(copy.data());
    run_grid(kernel, grid, block, pointers.data(), shared_bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* handle, void** arguments) {
  for (unsigned i = 0; i < launch->numAttrs; ++i) {
    const cudaLaunchAttribute& attribute = launch->attrs[i];
    const auto& cluster = attribute.val.clusterDim;
    if ((attribute.id == cudaLaunchAttributeClusterDimension && cluster.x * cluster.y * cluster.z > 1) ||
        (attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative))
      unsupported = "the emulator can't run this solution: it launches clusters or a cooperative grid, whose blocks run together";
  }
  return cudaLaunchKernel(handle, launch->gridDim, launch->blockDim, arguments, launch->dynamicSmemBytes, launch->stream);
}

cudaError_t cudaFuncSetAttribute(const void* handle, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value > kOptInSharedBytes) return set_error(cudaErrorInvalidValue);
  ((KernelEntry*)handle)->max_dynamic_shared_bytes = value;
  return cudaSuccess;
}
cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaStreamSetAttribute(cudaStream_t, cudaStreamAttrID, const cudaStreamAttrValue*) { return cudaSuccess; }

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* handle) {
  *attributes = {};
  attributes->maxThreadsPerBlock = ((const KernelEntry*)handle)->max_threads;
  attributes->maxDynamicSharedSizeBytes = ((const KernelEntry*)handle)->max_dynamic_shared_bytes;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int threads, size_t,
                                                                   unsigned) {
  if (threads <= 0) return set_error(cudaErrorInvalidValue);
  return *blocks = kThreadsPerProcessor / threads, cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* handle, int threads, size_t bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, handle, threads, bytes, 0);
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  return set_error((*data = allocate(bytes, Space::kGlobal)) ? cudaSuccess : cudaErrorMemoryAllocation);
}
cudaError_t cudaMallocAsync(void** data, size_t bytes, cudaStream_t) { return cudaMalloc(data, bytes); }
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  if (is_capturing(stream)) return cudaSuccess;  // every replay uses it again
  return set_error(!data || release(data) ? cudaSuccess : cudaErrorInvalidValue);
}
cudaError_t cudaFree(void* data) { return cudaDeviceSynchronize(), cudaFreeAsync(data, nullptr); }
cudaError_t cudaMallocHost(void** data, size_t bytes) { return *data = malloc(bytes), cudaSuccess; }
cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned) { return cudaMallocHost(data, bytes); }
cudaError_t cudaFreeHost(void* data) { return free(data), cudaSuccess; }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (!conditions.dry_run) enqueue(stream, [=] { memmove(to, from, bytes); });
  // The caller may reuse pageable memory as soon as this returns.
  return kind == cudaMemcpyDeviceToDevice || is_capturing(stream) ? cudaSuccess : cudaStreamSynchronize(stream);
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (!conditions.dry_run) enqueue(stream, [=] { memset(to, value, bytes); });
  return cudaSuccess;
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) { return cudaMemsetAsync(to, value, bytes, nullptr); }

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return set_error(device == 0 ? cudaSuccess : cudaErrorInvalidDevice); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int) {
  *device = {};
  strcpy(device->name, "emulator");
  device->major = 9;
  device->warpSize = 32;  // host/hip.h tells HIP source otherwise
  device->multiProcessorCount = conditions.dry_run ? kProcessors : kFewProcessors;
  device->maxThreadsPerBlock = device->maxThreadsDim[0] = device->maxThreadsDim[1] = kMaxBlockThreads;
  device->maxThreadsDim[2] = kMaxBlockDepth;
  device->maxGridSize[0] = INT_MAX;
  device->maxGridSize[1] = device->maxGridSize[2] = kMaxGridHeight;
  device->maxThreadsPerMultiProcessor = kThreadsPerProcessor;
  device->maxBlocksPerMultiProcessor = 32;
  device->sharedMemPerBlock = kSharedBytes;
  device->sharedMemPerBlockOptin = device->sharedMemPerMultiprocessor = kOptInSharedBytes;
  device->regsPerBlock = device->regsPerMultiprocessor = device->totalConstMem = 65536;
  device->l2CacheSize = 50 << 20;
  device->totalGlobalMem = size_t(80) << 30;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  switch (attribute) {
#define KG_ATTRIBUTE(name, field) case cudaDevAttr##name: return *value = device.field, cudaSuccess;
    KG_ATTRIBUTE(ComputeCapabilityMajor, major)
    KG_ATTRIBUTE(ComputeCapabilityMinor, minor)
    KG_ATTRIBUTE(WarpSize, warpSize)
    KG_ATTRIBUTE(MultiProcessorCount, multiProcessorCount)
    KG_ATTRIBUTE(MaxThreadsPerBlock, maxThreadsPerBlock)
    KG_ATTRIBUTE(MaxBlockDimX, maxThreadsDim[0])
    KG_ATTRIBUTE(MaxBlockDimY, maxThreadsDim[1])
    KG_ATTRIBUTE(MaxBlockDimZ, maxThreadsDim[2])
    KG_ATTRIBUTE(MaxGridDimX, maxGridSize[0])
    KG_ATTRIBUTE(MaxGridDimY, maxGridSize[1])
    KG_ATTRIBUTE(MaxGridDimZ, maxGridSize[2])
    KG_ATTRIBUTE(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor)
    KG_ATTRIBUTE(MaxSharedMemoryPerBlock, sharedMemPerBlock)
    KG_ATTRIBUTE(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin)
    KG_ATTRIBUTE(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor)
    KG_ATTRIBUTE(L2CacheSize, l2CacheSize)
    default: return set_error(cudaErrorInvalidValue);
  }
}
