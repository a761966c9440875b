// Runs a grid: one block after another, each thread a fiber, in the order that the conditions ask for.
//
// A forced order runs each warp as far as it can go before the next one starts, which loses every race that can be
// lost that way. The natural order advances a block's threads together, a loop trip at a time, as a GPU tends to.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "context.h"
#include "emulator.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
int warpSize = 32, kg_lane;
unsigned long long kg_launch, kg_undefined;
long long kg_trips_to_pause;
void* kg_dynamic_shared;
std::string kg::unsupported;

namespace kg {
namespace {

using Lanes = unsigned long long;

constexpr int kMaxThreads = 1024, kNamedBarriers = 16;
// In PTX's 32-bit addresses, each shared buffer lies in the middle of a window of its own, so a stray is still a stray.
constexpr unsigned kWindowBytes = 1 << 20;
constexpr size_t kStackGuardBytes = 64 * 1024, kStackSlackBytes = 4096;
constexpr long long kTripsPerPause = 1 << 16;  // even a forced order must let a spinning thread's partner run
constexpr long long kSampledTrips = 50000;    // a dry run takes no further block after this many
constexpr int kFaultSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};

struct Thread {
  void* context;
  char* stack;  // null until the thread first runs
  uint3 index;
  Lanes mask;
  unsigned long long value;
};

struct Warp {
  Thread* threads;
  Lanes alive, ready, paused, converging, meeting;  // alive lanes in none of these sets wait at a barrier
  WarpValues met;
  unsigned long long meetings;
};

struct NamedBarrier {
  unsigned arrived;  // threads, in whole warps
  std::vector<Warp*> waiting;
};

NamedBarrier named_barriers[kNamedBarriers];
Thread threads[kMaxThreads];
Warp warps[kMaxThreads / 32];
Warp* warp;
void* scheduler;
const KernelEntry* kernel;
void** kernel_arguments;
std::vector<int> warp_order, lane_order;
std::vector<std::pair<void*, size_t>> shared_buffers;
std::vector<char*> all_stacks, idle_stacks;
int votes, votes_at_release;
long long trips_granted;
unsigned long long blocks_started, barriers_passed;
sigjmp_buf escape;
struct sigaction host_handlers[NSIG];
thread_local bool running = false;

[[noreturn]] void abandon(cudaError_t error) {
  report.error = error;
  siglongjmp(escape, 1);
}

void on_fault(int signal, siginfo_t* info, void*) {
  if (!running) return void(sigaction(signal, &host_handlers[signal], nullptr));  // not ours: let it strike again
  if (signal == SIGSEGV && open_band((char*)info->si_addr)) return;
  abandon(signal == SIGSEGV                        ? cudaErrorIllegalAddress
          : signal == SIGFPE                       ? cudaErrorIllegalInstruction
                                                   : cudaErrorMisalignedAddress);  // the alignment check's trap
}

void catch_faults() {
  thread_local std::vector<char> handler_stack;
  if (handler_stack.empty()) {
    handler_stack.resize(128 * 1024);
    const stack_t stack{handler_stack.data(), 0, handler_stack.size()};
    sigaltstack(&stack, nullptr);
  }
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (int signal : kFaultSignals) sigaction(signal, &action, &host_handlers[signal]);
}

void count_trips(long long threads_started) {
  report.trips += trips_granted - kg_trips_to_pause + threads_started;
  const bool in_step = conditions.order == 0 && !shared_buffers.empty();
  trips_granted = kg_trips_to_pause = in_step ? 0 : kTripsPerPause;
  if (report.trips > conditions.max_trips) abandon(conditions.dry_run ? cudaSuccess : cudaErrorLaunchTimeout);
}

char* take_stack() {
  if (idle_stacks.empty()) {
    // Unmapped on both sides, so that an overrun of a local array faults.
    char* guard = (char*)mmap(nullptr, kStackBytes + 2 * kStackGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (guard == MAP_FAILED || mprotect(guard + kStackGuardBytes, kStackBytes, PROT_READ | PROT_WRITE) != 0)
      abandon(cudaErrorMemoryAllocation);
    // Staggered, or every stack's top would compete for one cache set.
    all_stacks.push_back(guard + kStackGuardBytes + kStackBytes - kStackSlackBytes - all_stacks.size() % 16 * 256);
    return all_stacks.back();
  }
  char* stack = idle_stacks.back();
  idle_stacks.pop_back();
  return stack;
}

// A GPU has no room above a thread's local arrays, so a dry run leaves none.
char* top_of(char* stack) { return conditions.dry_run ? stack + kStackSlackBytes + -uintptr_t(stack) % 4096 : stack; }

void suspend() { kg_switch(&warp->threads[kg_lane].context, scheduler); }

void thread_main() {
  kernel->run(kernel_arguments);
  warp->alive &= ~(1ull << kg_lane);
  idle_stacks.push_back(warp->threads[kg_lane].stack);
  suspend();
}

void resume(int lane) {
  Thread& thread = warp->threads[lane];
  if (!thread.stack) thread.context = make_context(top_of(thread.stack = take_stack()), thread_main);
  threadIdx = thread.index;
  kg_lane = lane;
  kg_switch(&scheduler, thread.context);
}

// Lanes whose partners have all arrived. If the others wait at a barrier they never will. An AMD GPU goes on
// then, as we do; NVIDIA's, whose masks have 32 bits, may hang.
Lanes complete_meetings() {
  Lanes complete = 0, in_part_of_warp = 0;
  for (Lanes rest = warp->meeting; rest; rest &= rest - 1) {
    const int lane = __builtin_ctzll(rest);
    if (!(warp->threads[lane].mask & warp->alive & ~warp->meeting)) complete |= 1ull << lane;
    if (warp->alive & ~warp->threads[lane].mask) in_part_of_warp |= 1ull << lane;
    warp->met.values[lane] = warp->threads[lane].value;
  }
  // Lanes that meet among themselves in a branch have not yet come to where the rest wait for the whole warp.
  if (complete & in_part_of_warp) complete &= in_part_of_warp;
  if (!complete && warp->meeting && !warp->paused && !warp->converging) {
    complete = warp->meeting;
    if (!(warp->threads[__builtin_ctzll(complete)].mask >> 32)) report.unsafe = 1;
  }
  warp->meeting &= ~complete;
  warp->meetings += complete != 0;
  return warp->met.present = complete;
}

void run_warp() {
  warp->ready |= std::exchange(warp->paused, 0);
  while (const Lanes ready = warp->ready) {
    for (int lane : lane_order)
      if (ready >> lane & 1) resume(lane);
    warp->ready = complete_meetings();
    warp->ready |= std::exchange(warp->converging, 0);
  }
}

void run_block(int thread_count) {
  count_trips(thread_count);
  ++blocks_started;
  forget_copies();
  for (const auto& [data, bytes] : shared_buffers) memset(data, int(kg_undefined), bytes);
  for (int i = 0; i < thread_count; ++i) threads[i].stack = nullptr;
  for (int w : warp_order) {
    const int lanes = std::min(warpSize, thread_count - w * warpSize);
    warps[w].threads = threads + w * warpSize;
    warps[w].alive = warps[w].ready = ~0ull >> (64 - lanes);
    warps[w].paused = warps[w].converging = warps[w].meeting = 0;
  }
  votes = 0;
  for (NamedBarrier& barrier : named_barriers) barrier.arrived = 0, barrier.waiting.clear();
  for (Lanes alive = 1; alive;) {
    Lanes paused = alive = 0;
    for (int w : warp_order) {
      warp = &warps[w];
      run_warp();
      alive |= warp->alive;
    }
    for (int w : warp_order) paused |= warps[w].paused;
    if (paused) continue;
    if (!named_barriers[0].waiting.empty()) kg_unsupported("bar.sync 0 with a count that its own callers don't reach");
    for (const NamedBarrier& barrier : named_barriers)
      if (!barrier.waiting.empty()) abandon(cudaErrorLaunchTimeout);
    // Every thread has reached a barrier or returned. As on a GPU, one that returned counts as arrived.
    votes_at_release = std::exchange(votes, 0);
    ++barriers_passed;
    for (int w : warp_order) warps[w].ready = warps[w].alive;
  }
}

void arrange(std::vector<int>& order, int count, std::mt19937& random) {
  order.resize(count);
  std::iota(order.begin(), order.end(), 0);
  if (conditions.order == 2) std::reverse(order.begin(), order.end());
  // Not std::shuffle, whose result differs between standard libraries.
  for (int i = count - 1; conditions.order > 2 && i > 0; --i) std::swap(order[i], order[random() % (i + 1)]);
}

void run_blocks() {
  const int thread_count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned i = 0; i < unsigned(thread_count); ++i)
    threads[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / (blockDim.x * blockDim.y)};
  std::mt19937 random(conditions.order);
  // Stepping by a number coprime to the count visits every block once, with no table.
  const unsigned long long count = 1ull * gridDim.x * gridDim.y * gridDim.z;
  unsigned long long step = conditions.order < 2 ? 1 : conditions.order == 2 ? count - 1 : random() % count;
  while (std::gcd(step, count) != 1) ++step;
  unsigned long long block = conditions.order < 2 ? 0 : step % count;
  for (unsigned long long done = 0; done < count; ++done) {
    if (conditions.dry_run) {
      if (report.trips > (done > 3 ? kSampledTrips : conditions.max_trips / 32)) break;
      // The third is round, and so passes a test such as `index % 32 == 0`, which few blocks do.
      const unsigned long long first_ones[] = {count - 1, 0, 1ull << (63 - __builtin_clzll((count - 1) | 1))};
      block = (done < 3 ? first_ones[done] : random()) % count;
    }
    blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x % gridDim.y),
                unsigned(block / gridDim.x / gridDim.y)};
    if (done == 0 || conditions.order > 2) {
      arrange(warp_order, (thread_count + warpSize - 1) / warpSize, random);
      arrange(lane_order, warpSize, random);
    }
    run_block(thread_count);
    block = (block + step) % count;
  }
  count_trips(0);
}

// An address keeps its pointer's low bits, so the two are aligned alike.
char* window_of(size_t buffer) { return (char*)(uintptr_t(shared_buffers[buffer].first) / 4096 * 4096) - kWindowBytes / 2; }

void* add_shared(size_t bytes, size_t alignment = 16) {
  void* data = allocate(bytes, Space::kShared, alignment);
  if (!data) abandon(cudaErrorMemoryAllocation);
  if (bytes) shared_buffers.emplace_back(data, bytes);
  count_trips(0);
  return data;
}

}  // namespace

void run_grid(const KernelEntry& entry, dim3 grid, dim3 block, void** arguments, size_t shared_bytes) {
  if (report.error || !unsupported.empty()) return;
  if (conditions.dry_run) report.trips = 0;  // each launch gets the whole allowance
  kernel = &entry, kernel_arguments = arguments, gridDim = grid, blockDim = block, warpSize = entry.lanes;
  kg_undefined = conditions.poison ? ~0ull : 0;
  kg_dynamic_shared = nullptr;
  trips_granted = kg_trips_to_pause = 0;
  idle_stacks = all_stacks;
  ++kg_launch;
  forget_updates();
  begin_watching(entry, arguments);
  catch_faults();
  running = true;
  if (sigsetjmp(escape, 0) == 0) {
    kg_dynamic_shared = add_shared(shared_bytes, entry.dynamic_shared_alignment);
    run_blocks();
  }
  running = false;
  end_watching();
  for (int signal : kFaultSignals) sigaction(signal, &host_handlers[signal], nullptr);
  if (!shared_bytes) release(kg_dynamic_shared);
  for (const auto& [data, bytes] : shared_buffers) release(data);
  shared_buffers.clear();
}

Moment now() { return {blocks_started, barriers_passed, warp->meetings, int(warp->threads - threads) + kg_lane}; }

bool is_shared(const void* address) {
  return std::any_of(shared_buffers.begin(), shared_buffers.end(),
                     [&](const auto& buffer) { return uintptr_t(address) - uintptr_t(buffer.first) < buffer.second; });
}

}  // namespace kg

using namespace kg;

void* kg_allocate_shared(SharedSlot* slot, size_t bytes) {
  *slot = {kg_launch, add_shared(bytes)};
  return slot->address;
}

int kg_barrier(int vote) {
  votes += vote;
  suspend();
  return votes_at_release;
}

// A warp arrives as one, and counts in full however many of its lanes are left.
void kg_named_barrier(unsigned name, unsigned thread_count, bool waits) {
  if (name >= kNamedBarriers || thread_count % warpSize) kg_trap();
  NamedBarrier& barrier = named_barriers[name];
  kg_meet_warp(~0ull, 0);
  // Lanes resume in order, so the others have gone ahead to wait by the time that the last one counts them in.
  const int last = *std::find_if(lane_order.rbegin(), lane_order.rend(), [](int lane) { return warp->met.present >> lane & 1; });
  if (kg_lane == last) {
    if (waits) barrier.waiting.push_back(warp);
    if ((barrier.arrived += warpSize) >= thread_count) {
      for (Warp* released : barrier.waiting) released->paused = released->alive;
      barrier = {};
      ++barriers_passed;
    }
  }
  if (waits) suspend();
}

unsigned kg_shared_address(const void* pointer) {
  for (size_t i = 0; i < shared_buffers.size(); ++i)
    if (const size_t offset = (const char*)pointer - window_of(i); offset < kWindowBytes) return (i + 1) * kWindowBytes + offset;
  return 0;
}

void* kg_shared_pointer(unsigned address) {
  if (const size_t i = address / kWindowBytes - 1; i < shared_buffers.size()) return window_of(i) + address % kWindowBytes;
  // On a GPU, a pointer that was merely cut to 32 bits works too.
  for (const auto& [data, bytes] : shared_buffers)
    if (const unsigned offset = address - uintptr_t(data); offset < bytes) return (char*)data + offset;
  return nullptr;
}

const WarpValues* kg_meet_warp(unsigned long long mask, unsigned long long value) {
  warp->threads[kg_lane].mask = mask;
  warp->threads[kg_lane].value = value;
  warp->meeting |= 1ull << kg_lane;
  suspend();
  return &warp->met;
}

void kg_converge() {
  warp->converging |= 1ull << kg_lane;
  suspend();
}

void kg_pause() {
  count_trips(0);
  warp->paused |= 1ull << kg_lane;
  suspend();
}

void kg_trap() { abandon(cudaErrorAssert); }
void kg_diverged() { abandon(cudaErrorLaunchFailure); }

void kg_require_shared_or_global(const volatile void* address) {
  const uintptr_t top = uintptr_t(warp->threads[kg_lane].stack) + 2 * kStackSlackBytes;
  if (top - uintptr_t(address) < kStackBytes) abandon(cudaErrorInvalidAddressSpace);
}

// Host code sees no error, since it would raise that as its own failure.
void kg_unsupported(const char* instruction) {
  unsupported.assign("the emulator can't run this solution: it reaches the PTX instruction ").append(instruction);
  abandon(cudaSuccess);
}
