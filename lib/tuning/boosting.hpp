// Fits a Correction by gradient boosting.
#pragma once

#include "lib/selection/correction.hpp"

namespace warpwright::runtime {

struct TimedFinalists {
  Finalists finalists;
  Finalists::Row nanoseconds;  // As measured.
};

// The same problems always give the same trees.
Correction fit_correction(const std::vector<TimedFinalists>& problems);

}  // namespace warpwright::runtime
