// For untimed builds on a GPU: loops get a deadline, and warps can be delayed unevenly so that a race is lost.
#pragma once

struct kg_Supervision {
  unsigned long long deadline_ns;
  unsigned order;    // 0: no delays
  unsigned overdue;  // set by a thread that gave up
};
__device__ kg_Supervision kg_supervision;

#ifdef __HIPCC_RTC__
#define KG_DELAYED_TOGETHER 64
#define KG_NAP __builtin_amdgcn_s_sleep(8)
#else
#define KG_DELAYED_TOGETHER 32
#define KG_NAP __nanosleep(256)
#endif

namespace kg {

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

// Only the first blocks wait: one lost race is enough, and a full-size grid would take seconds.
__device__ __forceinline__ void delay() {
  if (blockIdx.x >= 64 || blockIdx.y >= 2 || blockIdx.z >= 2) return;
  const unsigned order = kg_supervision.order;
  if (order == 0) return;
  const unsigned warp = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / KG_DELAYED_TOGETHER;
  const unsigned scattered = (warp + 37u * blockIdx.x + 1) * (2 * order + 1) * 2654435761u >> 30;
  const unsigned turns = order == 1 ? 2 * (warp > 0) : order == 2 ? 2 * (warp == 0) : scattered;
  for (const long long start = clock64(); clock64() - start < 8192 * turns;) KG_NAP;
  asm volatile("" ::: "memory");
}

__device__ __forceinline__ void barrier_then_delay() {
  __syncthreads();
  delay();
}

}  // namespace kg

extern "C" __global__ void kg_supervise(unsigned long long allowed_ns, unsigned order) {
  kg_supervision = {kg::now_ns() + allowed_ns, order, 0};
}

#define KG_ENTER_KERNEL kg::delay();
#define KG_ENTER_BODY unsigned kg_trips = 0;
#define KG_TICK kg::tick(kg_trips)
#define __syncthreads() kg::barrier_then_delay()
