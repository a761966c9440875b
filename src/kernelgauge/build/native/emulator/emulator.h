// The emulator is a CUDA runtime library for the CPU: host code links to it in place of libcudart.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "../simt/abi.h"

namespace kg {

// Mirrored in devices/emulator.py.
struct Conditions {
  long long max_trips;  // threads started plus loop trips, before the call counts as hung
  unsigned order;       // 0 natural, 1 forward, 2 reverse, otherwise shuffled with this seed
  int poison;           // whether unwritten memory holds 0xFF, or zeros
  int dry_run;           // buffers take no memory until touched, and only a few blocks of each grid run
};
struct Report {
  long long trips;
  int stray_writes;  // a guard band was written
  int unsafe;        // on a GPU, an access would be wild at full size, or a warp might hang
  int error;         // the sticky cudaError_t
};

extern Conditions conditions;
extern Report report;

// memory.cpp
enum class Space { kGlobal, kShared };
void* allocate(size_t bytes, Space space, size_t alignment = 16);
bool release(void* data);
void recycle();             // once nothing queued can still use what was released
void reset_bands();         // refills them for the current conditions
void inspect_bands();       // into the report
bool open_band(char* address);  // from the fault handler: false if the address is in no band
struct Extent {
  const char* data;
  size_t bytes;
  bool shared;
  bool holds(const char* address, size_t count) const { return data && address >= data && address + count <= data + bytes; }
};
Extent buffer_near(const char* address);  // the one whose data or bands it is in; else its `data` is null

// fibers.cpp
void run_grid(const KernelEntry& kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes);
struct Moment {
  unsigned long long block, barriers, meetings;  // counts, the last of them for the thread's own warp
  int thread;
};
Moment now();  // of the running thread
bool is_shared(const void* address);
extern std::string unsupported;  // why a kernel could not go on. It stays until a report has told of it.

// copies.cpp
void forget_copies();  // as a block starts

// updates.cpp
void forget_updates();  // as a launch starts
bool unordered(const Moment& then, unsigned long long fences_then, const void* address);  // with the running thread

// watch.cpp
void forget_sightings();  // as a call starts
void begin_watching(const KernelEntry& kernel, void** arguments);
void end_watching();

// streams.cpp
void enqueue(cudaStream_t stream, std::function<void()> work);
bool streams_idle();

// graphs.cpp
bool is_capturing(cudaStream_t stream);
bool is_captured(cudaEvent_t event);
void capture_work(cudaStream_t stream, std::function<void()> work);
void capture_wait(cudaStream_t stream, cudaEvent_t event);  // which brings the stream into the capture
void note_record(cudaEvent_t event, cudaStream_t stream);
cudaError_t spoil_capture();  // the host waited for work that will not run: an error, if a capture is under way

// runtime.cpp
cudaError_t set_error(cudaError_t error);

}  // namespace kg
