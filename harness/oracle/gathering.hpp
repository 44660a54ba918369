// A product or a convolution, stated as the Product that the reference computes.
#pragma once

#include <functional>
#include <vector>

#include "harness/oracle/product.hpp"
#include "harness/problem.hpp"

namespace warpwright::harness {

// Puts a table where the reference can read it.
using Keep = std::function<const Place*(const std::vector<Place>&)>;

// The views lack their addresses and types.
Product product_of(const Problem& problem, const Keep& keep);

}  // namespace warpwright::harness
