// For untimed builds on a GPU: loops get a deadline, and warps can be made to take turns, so that a race is lost.
// The first blocks can also start with their shared memory poisoned.
#pragma once

struct kg_Supervision {
  unsigned long long deadline_ns;
  unsigned order;    // 0: no warp is held
  unsigned overdue;  // set by a thread that gave up
  unsigned poison;
};
__device__ kg_Supervision kg_supervision;

constexpr unsigned kg_held_blocks = 64, kg_gone = ~0u;
constexpr long long kg_patience_cycles = 1 << 21;  // about a millisecond
__device__ unsigned kg_barriers[kg_held_blocks][32];

#ifdef __HIPCC_RTC__
#define KG_HELD_TOGETHER 64
#define KG_NAP __builtin_amdgcn_s_sleep(8)
#else
#define KG_HELD_TOGETHER 32
#define KG_NAP __nanosleep(256)
#endif

extern __shared__ unsigned char kg_dynamic_shared[];

namespace kg {

__device__ __forceinline__ unsigned dynamic_shared_bytes() {
  unsigned bytes = 0;  // AMD has no register for it
#ifndef __HIPCC_RTC__
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
#endif
  return bytes;
}

// With a NaN in every float type. Says whether it did, and then the block must wait at a barrier.
__device__ __forceinline__ bool fill(volatile void* start, unsigned bytes) {
  const unsigned long long block = blockIdx.x + gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z);
  if (!bytes || block >= kg_held_blocks || !kg_supervision.poison) return false;
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
#pragma unroll 1
  for (unsigned i = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); i < bytes; i += threads)
    ((volatile unsigned char*)start)[i] = 0xFF;
  return true;
}

__device__ __forceinline__ unsigned long long now_ns() {
#ifdef __HIPCC_RTC__
  return 10 * wall_clock64();  // at 100 MHz; where it is slower, a deadline is longer
#else
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#endif
}

__device__ __forceinline__ void tick(unsigned& trips) {
  if ((++trips & 255u) == 0 && now_ns() > kg_supervision.deadline_ns) {
    kg_supervision.overdue = 1;
#ifdef __HIPCC_RTC__
    __builtin_amdgcn_endpgm();
#else
    asm volatile("exit;");
#endif
  }
}

// In the first blocks, some warps are held at the start and after each barrier, until others have reached the next
// barrier or ended. One lost race is enough, and a full-size grid would take seconds.
struct Turn {
  volatile unsigned* barriers = nullptr;  // how many each warp of this block has reached; null if none is held
  unsigned block, warp;
  bool speaks;  // for its warp

  __device__ __forceinline__ Turn() {
    block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    if (blockIdx.x >= kg_held_blocks || blockIdx.y >= kg_held_blocks || blockIdx.z >= kg_held_blocks) return;
    if (block >= kg_held_blocks || kg_supervision.order == 0) return;
    const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    barriers = kg_barriers[block], warp = thread / KG_HELD_TOGETHER, speaks = thread % KG_HELD_TOGETHER == 0;
  }

  __device__ __forceinline__ unsigned rank(unsigned of) const {
    const unsigned order = kg_supervision.order;
    return order == 1 ? of > 0 : order == 2 ? of == 0 : (of + 37u * block + 1) * (2 * order + 1) * 2654435761u >> 30;
  }

  // A warp that is ahead may be waiting for this one, in a way that we don't see. This one is then held no more.
  __device__ __forceinline__ void wait() const {
    const unsigned reached = barriers[warp], own = rank(warp);
    const unsigned warps = (blockDim.x * blockDim.y * blockDim.z + KG_HELD_TOGETHER - 1) / KG_HELD_TOGETHER;
    const long long start = clock64();
#pragma unroll 1
    for (unsigned other = 0; other < warps && reached != kg_gone; ++other) {
      while (rank(other) < own && barriers[other] == reached) {
        if (clock64() - start > kg_patience_cycles) return void(barriers[warp] = kg_gone);
        KG_NAP;
      }
    }
    asm volatile("" ::: "memory");
  }
};

struct Presence {
  __device__ __forceinline__ Presence() {
    if (fill(kg_dynamic_shared, dynamic_shared_bytes())) __syncthreads();
    const Turn turn;
    if (!turn.barriers) return;
    if (turn.speaks) turn.barriers[turn.warp] = 0;
    __syncthreads();
    turn.wait();
  }
  __device__ __forceinline__ ~Presence() {
    const Turn turn;
    if (turn.barriers && turn.speaks) turn.barriers[turn.warp] = kg_gone;
  }
};

__device__ __forceinline__ void barrier_in_turn() {
  if (const Turn turn; turn.barriers && turn.speaks && turn.barriers[turn.warp] != kg_gone)
    turn.barriers[turn.warp] = turn.barriers[turn.warp] + 1;
  __syncthreads();
  if (const Turn turn; turn.barriers) turn.wait();
}

__device__ __forceinline__ void poison(volatile void* start, unsigned bytes) {
  if (fill(start, bytes)) barrier_in_turn();
}

}  // namespace kg

extern "C" __global__ void kg_supervise(unsigned long long allowed_ns, unsigned order, unsigned poison) {
  kg_supervision = {kg::now_ns() + allowed_ns, order, 0, poison};
}

#define KG_ENTER_KERNEL const kg::Presence kg_presence;
#define KG_ENTER_BODY unsigned kg_trips = 0;
#define KG_TICK kg::tick(kg_trips)
#define __syncthreads() kg::barrier_in_turn()
