// Scoreboards and waits. The plan says which events must be counted; they share the six scoreboards
// so that a wait drains as little else as possible, and waits go where an event is still pending.
#include <bit>
#include <limits>
#include <set>
#include <utility>

#include "asm/passes/passes.hpp"
#include "asm/passes/waits.hpp"

namespace warpwright::sass {
namespace {

constexpr int colouring_rounds = 6;
constexpr uint8_t all_scoreboards = (1 << Control::scoreboard_count) - 1;

class Scoreboards {
 public:
  Scoreboards(Kernel& kernel, const Isa& isa) : kernel_(kernel), code_(kernel, isa), rule_(code_) {}

  void run() {
    const uint8_t available = all_scoreboards & ~reserve();
    const WaitPlan plan = plan_waits(code_, rule_);
    if (available == 0 && !plan.counted.empty()) {
      throw Error(code_.locate(node_of(plan.counted.front())),
                  "this instruction needs a scoreboard, but DEPBARs count on all six",
                  {"leave one of them to the assembler"});
    }
    colour(plan, available);
    place_waits();
  }

 private:
  Statement& statement(int node) { return kernel_.statements[code_.nodes[node].statement]; }

  uint8_t& scoreboard(int event) {
    Control& control = statement(node_of(event)).instruction.control;
    return is_write(event) ? control.write_scoreboard : control.read_scoreboard;
  }

  bool is_pinned(int event) {
    const Pins& pinned = statement(node_of(event)).pinned;
    return is_write(event) ? pinned.write_scoreboard : pinned.read_scoreboard;
  }

  // A scoreboard that a DEPBAR counts on must count nothing else. Groups of copies use the first.
  uint8_t reserve() {
    static const Symbol commit_copies("LDGDEPBAR"), commit_bulk_copies("UTMACMDFLUSH");
    int reserved = 0;
    for (int node = 0; node < code_.size(); ++node) {
      const Instruction& instruction = code_.instruction(node);
      if (const auto wait = counted_wait(instruction)) reserved |= 1 << wait->scoreboard;
      if (instruction.opcode != commit_copies && instruction.opcode != commit_bulk_copies) continue;
      const int event = instruction.opcode == commit_copies ? write_event(node) : read_event(node);
      if (!is_pinned(event)) scoreboard(event) = 0;
      reserved |= 1 << scoreboard(event);
    }
    return static_cast<uint8_t>(reserved);
  }

  // Each event in turn takes the scoreboard that costs it least, the most constrained ones first.
  void colour(const WaitPlan& plan, uint8_t available) {
    static const std::map<int, double> no_costs;
    const auto costs_of = [&](int event) -> const std::map<int, double>& {
      const auto found = plan.sharing_cost.find(event);
      return found == plan.sharing_cost.end() ? no_costs : found->second;
    };
    std::vector<int> events = plan.counted;
    std::erase_if(events, [&](int event) { return is_pinned(event); });
    std::ranges::stable_sort(events, std::greater(),
                             [&](int event) { return code_.frequency(node_of(event)); });
    for (int round = 0; round < colouring_rounds; ++round) {
      for (const int event : events) {
        std::array<double, Control::no_scoreboard + 1> costs{};
        for (const auto& [other, cycles] : costs_of(event)) costs[scoreboard(other)] += cycles;
        int best = std::countr_zero(available);
        for (int candidate = best; candidate < Control::scoreboard_count; ++candidate) {
          if ((available >> candidate & 1) != 0 && costs[candidate] < costs[best]) best = candidate;
        }
        scoreboard(event) = static_cast<uint8_t>(best);
      }
    }
    spare_ = static_cast<uint8_t>(std::bit_width(available) - 1);
  }

  // Of the scoreboards that prove the event done, the one that has been left alone the longest.
  static int quietest(const InFlight& in_flight, uint8_t candidates) {
    int best = 0;
    int best_age = -1;
    for (int candidate = 0; candidate < Control::scoreboard_count; ++candidate) {
      if ((candidates >> candidate & 1) == 0) continue;
      int age = std::numeric_limits<int>::max();
      for (const Pending& pending : in_flight) {
        if ((pending.scoreboards >> candidate & 1) != 0) age = std::min(age, pending.age);
      }
      if (age > best_age) std::tie(best, best_age) = std::pair(candidate, age);
    }
    return best;
  }

  // Where paths join, an event can lose the cover that the plan counted on. It then gets a
  // scoreboard of its own, and the waits are placed again.
  void place_waits() {
    std::vector<uint8_t> given(code_.size());
    for (int node = 0; node < code_.size(); ++node) given[node] = code_.control(node).wait_mask;
    std::set<int> uncovered;
    do {
      for (const int event : std::exchange(uncovered, {})) scoreboard(event) = spare_;
      follow_events(code_, [&](int node, InFlight& in_flight, bool settled) {
        if (statement(node).pinned.wait_mask) return;
        uint8_t mask = given[node];
        // Later events go first: their scoreboards tend to cover the earlier ones too.
        for (auto pending = in_flight.rbegin(); pending != in_flight.rend(); ++pending) {
          if ((pending->scoreboards & mask) != 0 || !rule_.must_wait(*pending, node)) continue;
          if (pending->scoreboards != 0) {
            mask |= 1 << quietest(in_flight, pending->scoreboards);
          } else if (settled && !is_pinned(pending->event)) {
            uncovered.insert(pending->event);
          }
        }
        statement(node).instruction.control.wait_mask = mask;
      });
    } while (!uncovered.empty());
  }

  Kernel& kernel_;
  const Code code_;
  const WaitRule rule_;
  uint8_t spare_ = 0;
};

// A wait comes before its instruction, so a load that ends the way into a loop cannot carry its
// own.
void make_room_before_loops(Kernel& kernel, const Isa& isa) {
  std::set<int, std::greater<>> statements;
  const Code code(kernel, isa);
  for (const Loop& loop : code.loops) {
    for (const int node : entries_of(code, loop)) {
      const Node& last = code.nodes[node];
      const bool in_flight = last.kind.variable_latency && (last.writes | last.late_reads).any();
      if (in_flight && !code.statement(node).pinned.wait_mask) statements.insert(last.statement);
    }
  }
  for (const int index : statements) {
    kernel.statements.insert(kernel.statements.begin() + index + 1,
                             nop_beside(kernel.statements[index]));
  }
}

}  // namespace

void assign_scoreboards(Kernel& kernel, const Isa& isa) {
  if (!kernel.foreign) make_room_before_loops(kernel, isa);
  Scoreboards(kernel, isa).run();
}

}  // namespace warpwright::sass
