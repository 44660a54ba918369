// How the main loops in this folder read a ring. They take any `Stages` with these three functions,
// which whole warps call.
#pragma once

#include "common/barrier.cuh"

namespace loops {

template <class Stage, int Count>
class RingReader {
 public:
  // So many neighbouring blocks, a power of two, multicast into each other's stages.
  __device__ RingReader(Stage (&stages)[Count], kit::RingBarriers<Count>& barriers, int sharers)
      : ring_(stages, barriers), barriers_(barriers), sharers_(sharers) {}

  // Waits until the current stage is full.
  __device__ Stage& acquire() { return ring_.acquire(); }

  // Moves on to the next stage, and returns the index of the one that it leaves.
  __device__ uint32_t advance() {
    const uint32_t index = ring_.index();
    ring_.skip(1);
    return index;
  }

  // With `is_due` as a predicate, the address is ready before the wait that comes first. Behind a
  // branch it would not be.
  __device__ void release(uint32_t index, bool is_due = true) const {
    const int lane = kit::lane_index();
    __syncwarp();
    if (is_due && lane < sharers_) barriers_.empty[index].arrive_at(kit::cluster_rank() ^ lane);
  }

 private:
  kit::Ring<Stage, Count> ring_;
  kit::RingBarriers<Count>& barriers_;
  const int sharers_;
};

}  // namespace loops
