// What an emulated image and the emulator's runtime agree on.
#pragma once

namespace kg {

constexpr int kMaxLanes = 64;
constexpr size_t kMaxCopyBytes = 16;
constexpr size_t kStackBytes = 576 * 1024;  // a GPU allows a thread 512 KiB of local memory

struct KernelEntry {
  const char* name;
  void (*run)(void** arguments);  // as one thread
  const unsigned* argument_bytes;  // ends with 0
  int max_threads;                 // from __launch_bounds__
  int max_dynamic_shared_bytes;
  int lanes;  // of a warp
  int dynamic_shared_alignment = 16;
};

struct VariableEntry {
  const char* name;
  void* address;
  size_t bytes;
};

// One static __shared__ declaration, and where it lives during one launch.
struct SharedSlot {
  unsigned long long launch;
  void* address;
};

// What the lanes that met at a warp operation brought to it.
struct WarpValues {
  unsigned long long present;
  unsigned long long values[kMaxLanes];
};

}  // namespace kg

extern "C" {
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
extern int warpSize, kg_lane;
extern unsigned long long kg_launch;     // counts launches
extern unsigned long long kg_undefined;  // the bits of a value that CUDA leaves undefined
extern unsigned long long kg_fences;     // counts fences and locks
extern long long kg_trips_to_pause;
extern void* kg_dynamic_shared;
extern int kg_in_atomic;  // for emulator/watch.cpp, to which two atomics are no race

void* kg_allocate_shared(kg::SharedSlot* slot, size_t bytes);
int kg_barrier(int vote);  // returns how many threads voted
void kg_named_barrier(unsigned name, unsigned threads, bool waits);
const kg::WarpValues* kg_meet_warp(unsigned long long mask, unsigned long long value);
void kg_converge();
void kg_pause();
[[noreturn]] void kg_trap();
[[noreturn]] void kg_diverged();
void kg_require_shared_or_global(const volatile void* address);  // as a GPU does of an atomic
[[noreturn]] void kg_unsupported(const char* instruction);

bool kg_is_shared(const void* address);
unsigned kg_shared_address(const void* pointer);  // as PTX has them, in 32 bits
void* kg_shared_pointer(unsigned address);
void kg_start_copy(void* to, const void* from, size_t bytes, size_t zero_bytes);
void kg_commit_copies();
void kg_land_copies(size_t pending_groups);

unsigned long long kg_begin_update(void* address, size_t bytes);  // returns the bits that it starts from
void kg_end_update(void* address, size_t bytes, unsigned long long before);
}
