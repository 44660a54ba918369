// A convolution or a pooling given by its output, so that its window and channels can change
// freely, and the ways in which edge cases change it.
#pragma once

#include <array>
#include <functional>

#include "harness/problem.hpp"

namespace warpwright::harness {

// Along d, h and w.
struct Geometry {
  using Axes = std::array<int64_t, 3>;

  int rank = 2;
  Axes window = {1, 1, 1}, pad = {}, stride = {1, 1, 1}, dilation = {1, 1, 1};
};

struct Sketch {
  std::string operation;
  Settings settings;  // All but the extents.
  Geometry geometry;
  int64_t n = 32;
  int64_t groups = 1, c = 64, k = 64;   // c and k are those of a group. A pooling has only c.
  Geometry::Axes output = {2, 16, 16};  // Wide padding may make it larger.
  int64_t slack = 0;                    // Input beyond the last window, as far as a stride allows.

  // Throws std::invalid_argument if it is no valid problem.
  Problem build() const;
};

// The usual ones come first.
const std::vector<Geometry>& geometries();

using Alteration = std::function<void(Sketch&)>;

// Alternatives for one aspect, such as the groups or the activation.
struct Aspect {
  double chance;  // That a random case has one of them.
  std::vector<Alteration> choices;
};

const std::vector<Aspect>& aspects_of(const std::string& operation);

}  // namespace warpwright::harness
