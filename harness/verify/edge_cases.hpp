// Problems that probe one variant's edges, derived from its tile. Its requirements are learnt by
// asking the runtime, so a new family needs no change here: each case starts from a problem that
// the variant accepts, and takes on every wanted change that leaves it legal.
#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "harness/device/library.hpp"
#include "harness/verify/draft.hpp"

namespace warpwright::harness {

struct EdgeCase {
  Problem problem;
  bool is_large = false;  // Deep or wide enough for knobs to matter.
};

// To be used without the distributions, which differ between standard libraries.
std::mt19937 random_for(const Candidate& variant, uint32_t seed);

class EdgeCases {
 public:
  struct Options {
    std::vector<std::string> dtypes;  // None: all.
    uint32_t seed = 0;
    bool keep_small = false;  // For the emulator.
  };

  EdgeCases(const Library& library, Options options);

  // One small, ragged case with many features. None if the variant accepts nothing.
  std::vector<EdgeCase> one(const Candidate& variant);
  std::vector<EdgeCase> all(const Candidate& variant);

 private:
  // One for each combination of types and transpositions that the variant accepts.
  const std::vector<Draft>& starting_points(const std::string& variant);

  const Library& library_;
  Options options_;
  std::vector<Draft> signatures_;
  std::map<std::string, std::vector<Draft>> starting_points_;
};

}  // namespace warpwright::harness
