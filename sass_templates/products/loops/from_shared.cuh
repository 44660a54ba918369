// The main loop for operands that wgmma reads from shared memory. The tensor cores keep the sums.
//
// One step is always in flight behind the one that the warp waits for, so a stage is released once
// the next one has been started.
#pragma once

#include "common/wgmma.cuh"
#include "products/loops/stages.cuh"

namespace loops {

// A kernel with a loop for each width needs the first step before the loop. Inside it, that step
// would seem to read its sums, so all widths' sums would be live at once. Others save the code.
enum FirstStep { inside_loop, before_loop };

// There is at least one step. start(stage, accumulate) starts its products as one group, and
// meanwhile(step) runs while the tensor cores work on them.
template <FirstStep First, class Stages, class Sums, int Count, class Start, class Meanwhile>
__device__ __forceinline__ void multiply_from_shared(Sums (&sums)[Count], Stages& stages, int steps,
                                                     Start start, Meanwhile meanwhile) {
  uint32_t previous = 0;
  const auto take = [&](int step) __attribute__((always_inline)) {
    start(stages.acquire(), step > 0);
    kit::wait_for<1>();
    stages.release(previous, step > 0);
    previous = stages.advance();
    meanwhile(step);
  };
  int step = 0;
  if constexpr (First == before_loop) take(step++);
  if (First == inside_loop || step < steps) {
#pragma unroll 1
    do take(step);
    while (++step < steps);
  }
  kit::wait_for();
#pragma unroll
  for (Sums& block : sums) kit::pin(block);
  stages.release(previous);
}

}  // namespace loops
