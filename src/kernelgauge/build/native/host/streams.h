// at::cuda: streams, device guards and properties.
#pragma once

struct cublasContext;

namespace c10::cuda {

class CUDAStream {
 public:
  explicit CUDAStream(const kg::Object& stream)
      : object_(stream), handle_((cudaStream_t)kg::call_python("stream_handle", {stream}).as_integer()) {}
  operator cudaStream_t() const { return handle_; }
  cudaStream_t stream() const { return handle_; }
  void synchronize() const { kg::check_cuda(cudaStreamSynchronize(handle_)); }
  const kg::Object& object() const { return object_; }

 private:
  kg::Object object_;
  cudaStream_t handle_;
};

inline CUDAStream getCurrentCUDAStream(int = -1) { return CUDAStream(kg::call_python("current_stream", {})); }
inline CUDAStream getDefaultCUDAStream(int = -1) { return CUDAStream(kg::call_python("default_stream", {})); }
inline CUDAStream getStreamFromPool(bool = false, int = -1) { return CUDAStream(kg::call_python("new_stream", {})); }
inline void setCurrentCUDAStream(const CUDAStream& stream) { kg::call_python("set_stream", {stream.object()}); }

class CUDAStreamGuard {
 public:
  explicit CUDAStreamGuard(const CUDAStream& stream) : before_(getCurrentCUDAStream()) { setCurrentCUDAStream(stream); }
  ~CUDAStreamGuard() { setCurrentCUDAStream(before_); }

 private:
  CUDAStream before_;
};

// A worker sees one GPU, so there is no device to switch to.
struct CUDAGuard {
  CUDAGuard() = default;
  template <class Device> explicit CUDAGuard(const Device&) {}
};
using OptionalCUDAGuard = CUDAGuard;
inline DeviceIndex current_device() { return 0; }
inline void device_synchronize() { kg::check_cuda(cudaDeviceSynchronize()); }

}  // namespace c10::cuda

namespace c10 {
using DeviceGuard = cuda::CUDAGuard;
using OptionalDeviceGuard = cuda::CUDAGuard;
}  // namespace c10

namespace at::cuda {
using namespace c10::cuda;
cudaDeviceProp* getCurrentDeviceProperties();
inline cudaDeviceProp* getDeviceProperties(int) { return getCurrentDeviceProperties(); }
inline cublasContext* getCurrentCUDABlasHandle() { return (cublasContext*)kg::call_python("blas_handle", {}).as_integer(); }
}  // namespace at::cuda

namespace torch::cuda {
inline bool is_available() { return true; }
inline void synchronize(int = -1) { c10::cuda::device_synchronize(); }
}  // namespace torch::cuda
