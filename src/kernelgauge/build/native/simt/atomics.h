// A fiber is never interrupted inside these, so a plain load and store is atomic.
#pragma once

#ifdef KG_WATCHED
namespace kg {
struct InAtomic {
  __attribute__((no_sanitize("thread"))) InAtomic() { ++kg_in_atomic; }
  __attribute__((no_sanitize("thread"))) ~InAtomic() { --kg_in_atomic; }
};
}  // namespace kg
#define KG_IN_ATOMIC const kg::InAtomic in_atomic
#else
#define KG_IN_ATOMIC
#endif

#define KG_ATOMIC(name, updated)                                            \
  template <class T> T name(T* address, std::common_type_t<T> value) {      \
    KG_IN_ATOMIC;                                                           \
    KG_KEEP_ORDER;                                                          \
    kg_require_shared_or_global(address);                                   \
    const T old = *address;                                                 \
    *address = updated;                                                     \
    return old;                                                             \
  }                                                                         \
  template <class T> T name##_block(T* address, std::common_type_t<T> value) { return name(address, value); }

KG_ATOMIC(atomicAdd, old + value)
KG_ATOMIC(atomicSub, old - value)
KG_ATOMIC(atomicExch, (__threadfence(), value))  // locks are made of this and atomicCAS
KG_ATOMIC(atomicMin, value < old ? value : old)
KG_ATOMIC(atomicMax, value > old ? value : old)
KG_ATOMIC(atomicAnd, old & value)
KG_ATOMIC(atomicOr, old | value)
KG_ATOMIC(atomicXor, old ^ value)
KG_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
KG_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T> T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
  KG_IN_ATOMIC;
  __threadfence();
  kg_require_shared_or_global(address);
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}
