// Sums of exp(v - max(v)) and of (v - mean(v)) ** 2, taken before the maximum or the mean is known.
//
// A state holds its sum relative to a center of its own. It is moved to another center when states
// merge, and in the end to the expression's.
#pragma once

#include <memory>

#include "generator/fusion/kernels/packets.hpp"

namespace warpwright::fusion {

class OnlineSum {
 public:
  using State = ir::Values;

  // Null if the reduction is not an online one.
  static std::unique_ptr<OnlineSum> of(Frame& frame, const Node& reduction);
  virtual ~OnlineSum() = default;

  virtual State identity() const = 0;
  // `values` are a power of two.
  virtual State add(const State& state, const ir::Values& values) const = 0;
  // Gives the same bits for either order, so that all the threads of a team agree.
  virtual State merge(const State& a, const State& b) const = 0;
  // The sum about `center`. It is Inf or NaN where a sum of the terms themselves would be.
  virtual ir::Value result(const State& state, const ir::Value& center) const = 0;
};

}  // namespace warpwright::fusion
