// The main loop for 8-bit floats. The tensor cores keep only about 14 bits of such a sum, so they
// add up each stage from zero, as a *block*. The warp adds that to its f32 sums, with any scales.
// While one warpgroup does so, another has the tensor cores.
#pragma once

#include "common/wgmma.cuh"
#include "products/loops/stages.cuh"

namespace loops {

// Each step adds a block to the first `Rounds` of the sums, which may be none of them.
// start(block, stage, round) starts the product and reads what scales it needs from the stage. It
// returns add(sum, term, i), which gives the new sum for element i. meanwhile(step) ends a step.
template <int Rounds, class Stages, class Sums, class Start, class Meanwhile>
__device__ __forceinline__ void multiply_by_blocks(Sums* sums, Stages& stages, int steps,
                                                   Start start, Meanwhile meanwhile) {
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const auto& stage = stages.acquire();
    if (Rounds == 0) stages.release(stages.advance());
#pragma unroll
    for (int round = 0; round < Rounds; ++round) {
      Sums block;
      const auto add = start(block, stage, round);
      kit::wait_for(block);
      if (round == Rounds - 1) stages.release(stages.advance());
#pragma unroll
      for (int i = 0; i < block.size; ++i) sums[round][i] = add(sums[round][i], block[i], i);
    }
    meanwhile(step);
  }
}

}  // namespace loops
