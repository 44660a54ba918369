// Splits each register and element of a variable into values: the stretches of code over which it
// carries something from writes to reads.
#pragma once

#include <vector>

#include "asm/passes/code.hpp"

namespace warpwright::sass {

// A node reads at an even position, and writes at the odd one after it.
constexpr int read_position(int node) { return 2 * node; }
constexpr int write_position(int node) { return 2 * node + 1; }

struct Span {
  int first = 0;  // Positions, both included.
  int last = 0;
  bool ends_late = false;  // In an access that may still be going on after `last`.
};

struct Value {
  Register name;            // Physical for a pinned variable.
  std::vector<Span> spans;  // Ascending and apart.
};

struct Liveness {
  std::vector<Value> values;
  // For each node, the value of each register of each of its accesses, in their order.
  std::vector<std::vector<int>> touched;
};

// A guarded write leaves the old value live, unless all its readers have the same guard or an
// opposite write precedes it. Nothing is live where no write can have reached, and what may be read
// before it is written does not outlive a pass through its declaration.
Liveness find_values(const Code& code);

}  // namespace warpwright::sass
