// Counter-based random numbers: Philox4x32-10, of Salmon, Moraes, Dror and Shaw (SC 2011).
#pragma once

#include "generator/fusion/kernels/frame.hpp"

namespace warpwright::fusion {

// The seed is the key. The counter is the offset, the number of the draw in the expression, and a
// quarter of the element's position; the position's lowest bits choose one of the four words.
class RandomBits {
 public:
  explicit RandomBits(Frame& frame);

  // For the four positions from `first`, which is a multiple of four.
  ir::Values four(const ir::Value& first, std::int64_t draw) const;
  ir::Value one(const ir::Value& position, std::int64_t draw) const;

 private:
  ir::Value seed_, offset_;
};

}  // namespace warpwright::fusion
