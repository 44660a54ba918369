// Edge cases for the variants of convolution or pooling, found as those of a product are.
#pragma once

#include "harness/verify/edge_cases.hpp"
#include "harness/verify/sketch.hpp"

namespace warpwright::harness {

class WindowCases {
 public:
  WindowCases(const Library& library, const std::string& operation, EdgeCases::Options options);

  // As in EdgeCases.
  std::vector<EdgeCase> one(const Candidate& variant) const;
  std::vector<EdgeCase> all(const Candidate& variant) const;

 private:
  struct Probe {
    Sketch sketch;
    Problem problem;
  };

  // One for each combination of types, layout, pass and mode that the variant accepts.
  std::vector<Sketch> starting_points(const Candidate& variant) const;

  const Library& library_;
  EdgeCases::Options options_;
  std::vector<std::vector<Probe>> probes_;  // For each such combination.
};

}  // namespace warpwright::harness
