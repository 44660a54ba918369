// mbarriers, as the instructions that deliver data to them see them.
#pragma once

#include "emulator/instructions/addressing.hpp"

namespace warpwright::emulator {

// A transfer into shared memory that an mbarrier counts. It completes at once, but only a warp that
// has seen the barrier's phase end may touch its bytes.
class Delivery {
 public:
  Delivery(Step& step, SharedAddress barrier, Route route);

  Place destination(uint32_t offset, uint32_t bytes);  // In the barrier's block.
  Place source(uint32_t address, uint32_t bytes);      // In the sender's.
  void finish();

 private:
  Block& block_;
  TransactionBarrier& barrier_;
  Accessor reader_;
  Accessor writer_;
  int64_t bytes_ = 0;
};

}  // namespace warpwright::emulator
