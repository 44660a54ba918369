// The bound on the error of a product or a convolution, from its types and the length of its sums.
#pragma once

#include "harness/oracle/product.hpp"
#include "harness/problem.hpp"

namespace warpwright::harness {

Bound bound_of(const Problem& problem);

// Whether the operands should be cut to tf32, so that the bound need not allow for the cut.
bool has_tf32_operands(const Problem& problem);

}  // namespace warpwright::harness
