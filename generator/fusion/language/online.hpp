// Sums that a kernel can take in the same pass as the reduction that their terms depend on.
#pragma once

#include "generator/fusion/language/program.hpp"

namespace warpwright::fusion {

// The arguments of a reduction by Reducer::exponentials or Reducer::squares.
enum OnlineArgument : std::uint8_t { online_value, online_center, online_term };

// Turns sum(exp(v - max(v))) and sum((v - mean(v)) ** 2) into those reductions. Nodes, views and
// reductions keep their numbers.
Program with_online_sums(Program program);

}  // namespace warpwright::fusion
