// Switching between stacks. swapcontext would do, but its system call makes a barrier fifty times slower.
#pragma once
#include <cstring>

// Saves the caller's registers and stack pointer in *from, and resumes the context `to`.
extern "C" void kg_switch(void** from, void* to);

#if defined(__x86_64__)
asm(R"(
  .text
  .type kg_switch, @function
kg_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");
constexpr int kFrameWords = 8, kReturnWord = 6;
#elif defined(__aarch64__)
asm(R"(
  .text
  .type kg_switch, %function
kg_switch:
  sub sp, sp, #160
  stp x19, x20, [sp]; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]; stp x25, x26, [sp, #48]
  stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp]; ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x25, x26, [sp, #48]
  ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  add sp, sp, #160
  ret
)");
constexpr int kFrameWords = 20, kReturnWord = 11;
#else
#error "the emulator runs on x86-64 and AArch64 only"
#endif

// A context that will start in `entry`, on the stack that ends at `top`.
inline void* make_context(char* top, void (*entry)()) {
  void** frame = (void**)top - kFrameWords;
  memset(frame, 0, kFrameWords * sizeof(void*));
  frame[kReturnWord] = (void*)entry;
  return frame;
}
