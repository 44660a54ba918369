// Decides which events need a scoreboard and where they are waited for, as if there were no end of
// scoreboards.
#pragma once

#include <map>
#include <vector>

#include "asm/passes/in_flight.hpp"

namespace warpwright::sass {

// Says which events a node must wait for: those that clash with it, and, on the way into a loop,
// those that would otherwise be waited for in every round.
class WaitRule {
 public:
  explicit WaitRule(const Code& code);

  bool must_wait(const Pending& pending, int node) const;

 private:
  struct Footprint {
    RegisterSet touched;
    RegisterSet written;
  };

  const Code& code_;
  std::map<int, Footprint> loop_ahead_;  // By the last node before the loop.
};

struct WaitPlan {
  // The events that get a scoreboard. Others are covered by one of these, or never waited for.
  std::vector<int> counted;
  // For two of those, the cycles lost if they share one.
  std::map<int, std::map<int, double>> sharing_cost;
};

WaitPlan plan_waits(const Code& code, const WaitRule& rule);

// The last nodes of the blocks from which the loop is entered.
std::vector<int> entries_of(const Code& code, const Loop& loop);

}  // namespace warpwright::sass
