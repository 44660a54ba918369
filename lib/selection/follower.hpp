// Tuned entries against one problem's legal candidates. Stale entries were dropped on loading, but
// legality is never taken on trust.
#pragma once

#include "lib/selection/selector.hpp"

namespace warpwright::runtime {

struct Follower {
  std::optional<Choice> follow(const Winner& winner, ww_choice why = WW_CHOSEN_BY_TUNING) const;
  std::optional<Choice> tuned(const Winners& winners, const Problem& problem) const;

  const VariantSet& variants;
  std::span<const Candidate> legal;

 private:
  // The fastest of the winners under any bound above 1. Failing that, the winner of the `direct`
  // problem, unless the model expects more of a transform, which that winner never raced.
  std::optional<Choice> tuned_under_any_bound(const Winners& winners,
                                              const std::string& direct) const;
};

}  // namespace warpwright::runtime
