// A problem whose strides and alignment follow from rules, so that its extents and types can change
// freely, and the ways in which edge cases change it.
#pragma once

#include <functional>
#include <vector>

#include "harness/problem.hpp"

namespace warpwright::harness {

// How far apart rows, or matrices, lie.
enum class Spacing {
  aligned,  // The next multiple of 16 bytes.
  roomy,    // That, and 48 bytes more.
  dense,
  odd,           // An odd number of elements, with padding.
  half_aligned,  // A multiple of 8 bytes, but not of 16.
  word_aligned,  // A multiple of 4 bytes, but not of 8.
};

struct Draft : Problem {
  struct Storage {
    Spacing rows = Spacing::aligned;
    Spacing matrices = Spacing::aligned;
    int alignment = 16;  // In bytes; never less than an element.
    bool is_shared = false;
  };
  Storage of_a, of_b, of_c, of_d, of_bias;

  Problem build() const;
};

using Change = std::function<void(Draft&)>;

// Alternatives for one aspect of a problem, such as its activation or the alignment of A.
struct Feature {
  double chance;  // That a random case has one of them.
  std::vector<Change> choices;
};

const std::vector<Feature>& features();

}  // namespace warpwright::harness
