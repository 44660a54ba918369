// What `warpwright tune` learns, and the JSON file that keeps it (docs/tuning.md).
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace warpwright::runtime {

struct GpuKey {
  std::string name;  // ww_device_info's.
  std::int64_t sm_count = 0;

  auto operator<=>(const GpuKey&) const = default;
};

// Where a problem lies among others, as lib/selection/neighbours.hpp works it out.
struct Place {
  std::uint64_t task = 0;
  std::string coordinates;

  bool operator==(const Place&) const = default;
};

struct Winner {
  std::string variant;
  std::string hash;
  std::string knobs;  // As in ww_candidate.
  double median_us = 0;
  double spread_us = 0;
  double rival_us = 0;  // Of the caller's own kernel, if ww_record_race() gave it.
  Place place = {};     // Not in the JSON: drop_stale_winners() adds it.

  bool operator==(const Winner&) const = default;
};

// By the name of the cost term. Every handle loads thousands, which as maps would take longer.
using TermWeights = std::vector<std::pair<std::string, double>>;

// A number that describes a candidate or its problem.
struct Feature {
  enum class Kind : std::uint8_t { predicted, term, share, family, knob, tile, field, lowest_bit };

  Kind kind = Kind::predicted;
  std::string name;

  auto operator<=>(const Feature&) const = default;
};

// Decision trees, whose leaves add up to 100 times the logarithm of a factor on a prediction.
struct Correction {
  static constexpr std::size_t depth = 6;
  // Is the feature above the threshold?
  struct Question {
    std::uint32_t feature;
    float threshold;

    bool operator==(const Question&) const = default;
  };
  // All nodes of a level ask the same question. So the answers are the bits of a leaf's number, the
  // first one highest, and many candidates pass through a tree at once, with no branch.
  struct Tree {
    std::array<Question, depth> questions;
    std::array<float, std::size_t{1} << depth> leaves;

    bool operator==(const Tree&) const = default;
  };

  std::vector<Feature> features;
  std::vector<Tree> trees;

  bool operator==(const Correction&) const = default;
};

// A variant's own weights take the place of its family's. A term without one has weight 1.
struct CostModel {
  std::map<std::string, TermWeights, std::less<>> families, variants;
  std::map<std::string, Correction, std::less<>> corrections;  // By task_of() a problem.

  bool empty() const { return families.empty() && variants.empty() && corrections.empty(); }
  bool operator==(const CostModel&) const = default;
};

using Winners = std::map<std::string, Winner>;  // By problem.

// Microseconds, by variant and then by knobs.
using Timings = std::map<std::string, std::map<std::string, double>>;

// Problems are named by text that parse_problem() of lib/problem.hpp reads.
struct GpuTuning {
  std::int64_t compute_capability = 0;
  Winners winners;
  CostModel model;
  std::map<std::string, Timings> timings;  // What calibration fits. The runtime ignores them.

  bool operator==(const GpuTuning&) const = default;
};

using TuningFile = std::map<GpuKey, GpuTuning>;

// Whatever both have is taken from `newer`.
void merge_tuning(TuningFile& into, const TuningFile& newer);

// Throws StatusError, naming the file, if it is missing, damaged, foreign or of a newer version.
TuningFile read_tuning_file(const std::string& path);

// Merges `additions` into the file, creating it if need be, and returns its new content. Writers
// take turns, and readers see the old content or the new. A file that cannot be read is left alone.
TuningFile update_tuning_file(const std::string& path, const TuningFile& additions);

}  // namespace warpwright::runtime
