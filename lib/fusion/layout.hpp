// A call's axes, sorted for memory order and merged into as few dimensions as the strides allow.
#pragma once

#include "lib/fusion/binding.hpp"
#include "lib/fusion/form.hpp"

namespace warpwright::fusion {

struct Dimension {
  std::int64_t extent;
  std::vector<std::int64_t> strides;  // By view.
};

struct Layout {
  Schedule schedule = Schedule::rows;
  std::vector<Dimension> inner, outer;  // Neither is empty.
  Mask tiled = 0;                       // The views that run along inner[1].

  int rank() const { return static_cast<int>(inner.size() + outer.size()); }
  // How many of those only keep a group from being empty.
  int fillers() const { return (inner[0].extent == 1 ? 1 : 0) + (outer[0].extent == 1 ? 1 : 0); }
  // The dimension that packets lie along.
  const Dimension& lanes() const { return has_outer_packets(schedule) ? outer[0] : inner[0]; }
};

std::int64_t count_elements(const std::vector<Dimension>& group);

Layout lay_out(const Signature& signature, const Binding& binding, bool may_tile);

}  // namespace warpwright::fusion
