// Problems of any type, size, stride and alignment, with no variant in mind.
#pragma once

#include <random>

#include "harness/problem.hpp"

namespace warpwright::harness {

// Chooses what the operands hold, and what is planted in them.
void draw_data(Problem& problem, std::mt19937& random);

class RandomProblems {
 public:
  // No `dtypes` means all. `keep_small` is for the emulator. Throws Error if no operation has one
  // of the types.
  RandomProblems(const std::vector<std::string>& operations, const std::vector<std::string>& dtypes,
                 bool keep_small);

  // It is valid, but a library may have no variant for it.
  Problem draw(std::mt19937& random) const;

 private:
  std::vector<std::pair<std::string, std::vector<std::string>>> dtypes_by_operation_;
  bool keep_small_;
};

}  // namespace warpwright::harness
