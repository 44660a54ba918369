// Checks and times one expression on one shape.
#pragma once

#include <cmath>

#include "harness/bench/stopwatch.hpp"
#include "harness/device/rig.hpp"
#include "harness/fusion/workloads.hpp"

namespace warpwright::harness {

struct FusionResult {
  FusionShape shape;
  int copies = 1;              // Of the operands, which calls rotate through.
  double first_call_ms = NAN;  // On the host: compiling, or reading the cache, and launching.
  double ours_us = NAN;
  double peer_us = NAN;
  double floor_us = NAN;
};

// Throws Error if the result is wrong.
FusionResult measure_fusion(Rig& rig, Stopwatch& stopwatch, const FusionShape& shape);

// Times torch.compile and ours again, in turn and in one Python process, and replaces both times.
// Gives the peer's version. Throws Error if there is no PyTorch.
std::string race_torch(std::vector<FusionResult>& results);

}  // namespace warpwright::harness
