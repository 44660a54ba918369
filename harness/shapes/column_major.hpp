// BLAS stores matrices by columns, and Warpwright by rows.
#pragma once

#include "harness/settings.hpp"

namespace warpwright::harness {

// The row-major product that reads and writes the same memory as a column-major one: D's transpose,
// which is the product with its operands exchanged.
Settings from_column_major(const Settings& product);

}  // namespace warpwright::harness
