// What the oracle knows of products and convolutions, whose reference is its own.
#pragma once

#include <functional>

#include "harness/oracle/sums.hpp"
#include "harness/problem.hpp"

namespace warpwright::harness {

// Which tensors are the A, B, C, bias and D of D = A B + C + bias.
struct Roles {
  explicit Roles(const Problem& problem);

  size_t a, b, c, bias, d;
};

// Puts a table where the reference can read it.
using Keep = std::function<const Place*(const std::vector<Place>&)>;

// D's view has no address.
Product product_of(const Problem& problem, const std::vector<Tensor>& tensors, const Keep& keep);
// It has no address for the sums.
Finish finish_of(const Problem& problem, const std::vector<Tensor>& tensors);

// Adapts the filling of an input to its role. False if it must stay NaN, as it must not reach D.
bool adapt_filling(const Problem& problem, size_t tensor, Fill& fill);

}  // namespace warpwright::harness
