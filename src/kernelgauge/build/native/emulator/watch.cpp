// Finds the access behind a rejection. An image that is built with -fsanitize=thread calls these hooks, in place of the
// sanitizer's own, before each load and store. They change nothing, so the call goes as it did the first time.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "emulator.h"

int kg_in_atomic;

namespace kg {

// These three are mirrored in devices/sightings.py.
constexpr int kFrames = 4;
struct Access {
  uintptr_t frames[kFrames];  // innermost first; in a sighting, from the start of the image
  int writes, thread;
  uint3 block;
};
struct Sighting {
  const char *kernel, *image;  // null until there is one
  Access access, earlier;      // the second is for a race
  long long offset, buffer_bytes;  // that is -1 if no buffer is near
  int bytes, shared, parameter;    // the kernel's that points into the buffer, or -1
};
enum Kind { kStrayWrite, kStrayRead, kFault, kMisaligned, kRace, kRaceOfWrites, kRaceInWarp, kKinds };

}  // namespace kg

kg::Sighting kg_sightings[kg::kKinds];  // the first of each kind, in one call

namespace kg {
namespace {

constexpr size_t kMaxWatched = 1 << 17;  // addresses in one launch: one race is enough
constexpr int kMaxThreads = 1024, kMaxDepth = 64;

struct Made {
  Access access;
  Moment moment;
  unsigned long long fences;
  bool atomic;
};
struct History {
  Made write, read;  // the latest of each. Blocks count from 1, so one with a block of 0 was never made.
};

const KernelEntry* kernel;
void** arguments;
std::unordered_map<const char*, History> histories;
struct { int depth; uintptr_t callers[kMaxDepth]; } stacks[kMaxThreads];
struct { const char* address; size_t bytes; Access access; } latest;

Access in_image(Access access, const Dl_info& image) {
  for (uintptr_t& frame : access.frames) frame = frame ? frame - 1 - uintptr_t(image.dli_fbase) : 0;  // the call itself
  return access;
}

void sight(Kind kind, const Access& earlier = {}) {
  Dl_info image;
  if (kg_sightings[kind].kernel || !dladdr((void*)kernel->run, &image)) return;
  const Extent near = buffer_near(latest.address);
  int parameter = -1;
  for (int i = 0; kernel->argument_bytes[i] && parameter < 0; ++i)
    if (kernel->argument_bytes[i] == sizeof(void*) && near.holds(*(const char**)arguments[i], 1)) parameter = i;
  kg_sightings[kind] = {kernel->name, image.dli_fname, in_image(latest.access, image), in_image(earlier, image),
                        latest.address - near.data, near.data ? (long long)near.bytes : -1,
                        int(latest.bytes), near.shared, parameter};
}

void look_for_race(const Made& earlier, const Made& made) {
  if (!earlier.moment.block || (earlier.atomic && made.atomic)) return;
  if (!unordered(earlier.moment, earlier.fences, latest.address)) return;
  const bool in_warp = earlier.moment.block == made.moment.block && earlier.moment.thread / warpSize == made.moment.thread / warpSize;
  sight(in_warp ? kRaceInWarp : earlier.access.writes && made.access.writes ? kRaceOfWrites : kRace, earlier.access);
}

void see(const void* pointer, size_t bytes, bool writes, void* caller, size_t alignment) {
  const char* address = (const char*)pointer;
  if (!kernel || uintptr_t(address) - uintptr_t(&address) + kStackBytes < 2 * kStackBytes) return;  // the thread's own
  const Moment moment = now();
  const auto& stack = stacks[moment.thread];
  latest = {address, bytes, {{uintptr_t(caller)}, writes, moment.thread, blockIdx}};
  for (int i = 1; i < kFrames && i < stack.depth && stack.depth <= kMaxDepth; ++i)
    latest.access.frames[i] = stack.callers[stack.depth - i];
  const Extent near = buffer_near(address);
  if (!near.data) return;  // a variable, or an address that is about to fault
  if (!near.holds(address, bytes)) return sight(writes ? kStrayWrite : kStrayRead);
  if (uintptr_t(address) % alignment) sight(kMisaligned);
  if (histories.size() == kMaxWatched && !histories.count(address)) return;
  History& history = histories[address];
  const Made made{latest.access, moment, kg_fences, kg_in_atomic > 0};
  look_for_race(history.write, made);
  if (writes) look_for_race(history.read, made);
  (writes ? history.write : history.read) = made;
}

}  // namespace

void forget_sightings() { std::fill_n(kg_sightings, kKinds, Sighting{}); }

void begin_watching(const KernelEntry& entry, void** given) { kernel = &entry, arguments = given; }

void end_watching() {
  if (latest.address) {
    if (report.error == cudaErrorIllegalAddress) sight(kFault);
    histories = {}, latest = {}, kg_in_atomic = 0;
    for (auto& stack : stacks) stack.depth = 0;
  }
  kernel = nullptr;
}

}  // namespace kg

using namespace kg;

#define KG_CALLER __builtin_return_address(0)
#define KG_HOOKS(prefix, bytes, alignment)                                                      \
  void prefix##read##bytes(void* address) { see(address, bytes, false, KG_CALLER, alignment); } \
  void prefix##write##bytes(void* address) { see(address, bytes, true, KG_CALLER, alignment); }
#define KG_HOOKS_OF(bytes) KG_HOOKS(__tsan_, bytes, bytes) KG_HOOKS(__tsan_unaligned_, bytes, 1)

extern "C" {
KG_HOOKS_OF(1) KG_HOOKS_OF(2) KG_HOOKS_OF(4) KG_HOOKS_OF(8) KG_HOOKS_OF(16)
void __tsan_read_range(void* address, size_t bytes) { see(address, bytes, false, KG_CALLER, 1); }
void __tsan_write_range(void* address, size_t bytes) { see(address, bytes, true, KG_CALLER, 1); }
// clang's, in place of the C library's.
void* __tsan_memmove(void* to, const void* from, size_t bytes) {
  see(from, bytes, false, KG_CALLER, 1), see(to, bytes, true, KG_CALLER, 1);
  return memmove(to, from, bytes);
}
void* __tsan_memcpy(void*, const void*, size_t) __attribute__((alias("__tsan_memmove")));
void* __tsan_memset(void* to, int value, size_t bytes) { return see(to, bytes, true, KG_CALLER, 1), memset(to, value, bytes); }
void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}

void __tsan_func_entry(void* caller) {
  if (!kernel) return;
  auto& stack = stacks[now().thread];
  if (stack.depth++ < kMaxDepth) stack.callers[stack.depth - 1] = uintptr_t(caller);
}
void __tsan_func_exit() {
  if (kernel) --stacks[now().thread].depth;
}
}
