// Runs candidates on problems, and keeps the score.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "harness/device/rig.hpp"
#include "harness/verify/trial.hpp"

namespace warpwright::harness {

// A transform mixes the elements of a tile, so it is held only to values near 1.
Problem posed_for(const Candidate& candidate, Problem problem);

struct Finding {
  Problem problem;
  Candidate candidate;
  std::string diagnosis;

  // With the command that repeats it. `flags` name the device and the catalogs.
  std::string report(const std::string& flags) const;
};

struct Score {
  int64_t runs = 0;
  int64_t failures = 0;
  double worst = 0;  // The largest share of a summation's tolerance that a passing run used.
  double relative_error = 0;                 // Likewise, against float64 in the Frobenius norm.
  std::map<std::string, int64_t> knob_uses;  // By "name=value".
};

class Verifier {
 public:
  Verifier(Rig& rig, std::function<void(const Finding&)> on_failure)
      : rig_(rig), on_failure_(std::move(on_failure)) {}

  void check(const Problem& problem, const std::vector<Candidate>& candidates);

  // Up to `most` of one variant's candidates, favouring the knob values that have run least.
  std::vector<Candidate> spread(std::vector<Candidate> candidates, size_t most);

  void add_scores_of(const Verifier& other);

  const std::map<std::string, Score>& scores() const { return scores_; }
  // After a fault on a GPU, nothing more can run in this process.
  bool can_continue() const { return can_continue_; }

 private:
  std::string diagnose(const Trial& trial, const Candidate& candidate, Score& score);

  Rig& rig_;
  std::function<void(const Finding&)> on_failure_;
  std::map<std::string, Score> scores_;
  bool can_continue_ = true;
};

}  // namespace warpwright::harness
