// cp.async, which copies from global to shared memory without registers, on every chip from sm_80.
#pragma once

#include <cstdint>

namespace kit {

// Starts to copy 4, 8 or 16 bytes to an address in the shared window. Unless the bytes are
// `is_inside`, nothing is read, and zeros are written. Both addresses are multiples of Bytes.
template <int Bytes>
__device__ void copy_or_zero(uint32_t to, const void* from, bool is_inside) {
#define KIT_COPY(instruction)                                                         \
  asm volatile("{ .reg .pred is_outside; setp.eq.u32 is_outside, %2, 0; " instruction \
               " [%0], [%1], %3, is_outside; }" ::"r"(to),                            \
               "l"(from), "r"(static_cast<uint32_t>(is_inside)), "n"(Bytes))
  if constexpr (Bytes == 16) {
    KIT_COPY("cp.async.cg.shared.global");
  } else {
    KIT_COPY("cp.async.ca.shared.global");
  }
#undef KIT_COPY
}

// Closes a group of copies, which may be empty.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until all those threads' copies have landed, but for the newest `Pending` groups.
template <int Pending, int Threads>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  Threads == 32 ? __syncwarp() : __syncthreads();
}

// threadIdx.x, read here and not earlier. The compiler would otherwise work out the addresses of
// every part of a kernel at its start, and keep them all in registers.
__device__ inline uint32_t fresh_thread_index() {
  uint32_t thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  __builtin_assume(thread < 1024);
  return thread;
}

// The same for any other value, of 32 or 64 bits.
template <class T>
__device__ T fresh(T value) {
  if constexpr (sizeof value == 8) {
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
  return value;
}

// What lies at an address in the shared window.
template <class T>
__device__ T* in_shared(uint32_t address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// The address in that window of the block's dynamic shared memory.
__device__ inline uint32_t dynamic_shared_address() {
  extern __shared__ __align__(128) char dynamic_bytes[];
  return static_cast<uint32_t>(__cvta_generic_to_shared(dynamic_bytes));
}

}  // namespace kit
