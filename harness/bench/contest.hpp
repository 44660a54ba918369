// Finds the fastest of our candidates and of the peer's for one problem, and times the winners.
//
// Each candidate is checked and timed briefly. The few that come near the best then race each
// other. Last, the winners and the defaults of both sides race afresh, so that the times that are
// reported owe nothing to the luck that chose them.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "harness/bench/floor.hpp"
#include "harness/bench/peer.hpp"
#include "harness/bench/stopwatch.hpp"
#include "harness/device/rig.hpp"
#include "harness/verify/verifier.hpp"

namespace warpwright::harness {

struct Timed {
  Candidate candidate;
  Timing timing;
};

// Both sides' errors against float64, relative and in the Frobenius norm.
struct Accuracy {
  int32_t data;
  double ours;
  double peer;
};

struct Result {
  Problem problem;
  double floor_us = 0;
  std::optional<Timed> ours;     // The search's winner or, without a search, the tuned choice.
  std::optional<Timed> untuned;  // The choice without the problem's own tuned entry.
  std::optional<Timed> peer;     // The best of its candidates.
  std::optional<Timed> peer_default;
  std::optional<Timed> ours_chained, peer_chained;  // The same winners, back to back.
  std::vector<Timed> screened;   // Every candidate that was timed briefly, the peer's too.
  size_t unscreened = 0;         // Left out by pruning, or for lack of time.
  double screening_seconds = 0;  // Of our candidates: the part of the time that a Search limits.
  std::vector<Accuracy> accuracies;
  std::vector<Finding> failures;
};

struct Search {
  // Skip candidates that are predicted to take more than this times the best prediction.
  double prune = std::numeric_limits<double>::infinity();
  double seconds = std::numeric_limits<double>::infinity();
};

// The order in which to screen: each variant's most promising candidate, then each one's second,
// and so on, so that a search that is cut short has still seen every variant.
std::vector<Candidate> screening_order(const std::vector<Candidate>& by_prediction, double prune);

class Contest {
 public:
  Contest(Rig& rig, Peer* peer);

  const Ceilings& ceilings() const { return ceilings_; }
  Result run(const Problem& problem, const std::optional<Search>& search);

 private:
  class Heat;

  Rig& rig_;
  Peer* peer_;
  Ceilings ceilings_;
  size_t cache_bytes_;
  Stopwatch stopwatch_;
};

}  // namespace warpwright::harness
