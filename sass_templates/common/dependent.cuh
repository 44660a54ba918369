// Programmatic dependent launch, for a step with `dependent=1`.
//
// A kernel that lets the next one start, and then runs or waits for long, can hang a GPU that
// processes share. So only the wait hands out the means to signal, and a signal that would leave
// too much work is not given. A block that never signals does so by ending.
#pragma once

#include <cstdint>

namespace kit {

// Earlier chips start a kernel only when the one before it has ended.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
constexpr bool starts_early = false;
#else
constexpr bool starts_early = true;
#endif

class NextKernel {
 public:
  static constexpr int most_trips = 16;

  // One thread signals for its whole block. So `trips_left` is how many times the block's slowest
  // thread will yet wait for memory, where loads that are in flight together count once.
  __device__ void start_if_brief(int64_t trips_left) const {
    if constexpr (starts_early) {
      if (trips_left <= most_trips) asm volatile("griddepcontrol.launch_dependents;");
    }
  }

 private:
  __device__ NextKernel() {}
  friend __device__ NextKernel wait_for_previous_kernel();
};

// Global memory is read and written only after this. Do not declare a pointer to const as
// __restrict__: the compiler may move its loads above the wait.
__device__ inline NextKernel wait_for_previous_kernel() {
  if constexpr (starts_early) asm volatile("griddepcontrol.wait;" ::: "memory");
  return NextKernel();
}

// Asks L2 for a line. This hands over no value, and the previous kernel's writes land in the same
// L2, so it may precede the wait.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

}  // namespace kit
