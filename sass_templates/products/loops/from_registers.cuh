// The main loop for a first operand that the warp prepares in registers, by gathering or converting
// it. The tensor cores keep the sums.
//
// A step has two *turns*, and the warp prepares one while the tensor cores work on the one before.
// A stage is released in the next step, once its last turn has finished. The plain loads from it
// need no fence then, since finished products have used them.
#pragma once

#include "products/loops/stages.cuh"
#include "products/loops/sums.cuh"

namespace loops {

// start(stage, step, turn) prepares a turn, and starts one group that adds to each of the sums.
// meanwhile(step) follows each whole step. After those comes a last turn if `has_half_step`.
template <class Stages, class Sums, int Count, class Start, class Meanwhile>
__device__ __forceinline__ void multiply_from_registers(Sums (&sums)[Count], Stages& stages,
                                                        int steps, bool has_half_step, Start start,
                                                        Meanwhile meanwhile) {
#pragma unroll
  for (Sums& block : sums) clear(block);
  uint32_t previous = 0;
  const auto first_turn = [&](int step) -> auto& {
    auto& stage = stages.acquire();
    start(stage, step, 0);
    kit::wait_for<Count>();
    stages.release(previous, step > 0);
    previous = stages.advance();
    return stage;
  };
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    start(first_turn(step), step, 1);
    kit::wait_for<Count>();
    meanwhile(step);
  }
  if (has_half_step) first_turn(steps);
#pragma unroll
  for (Sums& block : sums) kit::wait_for(block);
  stages.release(previous, steps > 0 || has_half_step);
}

}  // namespace loops
